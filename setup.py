from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="pgn_hf",
    version="0.1.0",
    description="Pointer-generator networks as a Hugging Face Transformers plugin",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["pgn_hf", "pgn_hf.*"]),
    package_data={"pgn_hf": ["py.typed", "**/*.jinja", "**/*.css", "**/*.js", "**/*.json", "**/*.safetensors"]},
    install_requires=[
        "accelerate>=1.16,<2",
        "chardet>=7.7,<8",
        "datasets>=5.2,<6",
        "evaluate>=0.4.6,<0.5",
        "huggingface_hub>=2.8,<3",
        "jinja2>=3.1,<4",
        "matplotlib>=3.9,<4",
        "numpy>=2,<3",
        "openpyxl>=3.1,<4",
        "protobuf>=5",
        "regex>=2025.10.22",
        "rouge-score>=0.1.2,<0.2",
        "sacrebleu>=2.6,<3",
        "scipy>=1.15,<2",
        "sentencepiece>=0.2.1,<0.3",
        "tokenizers>=0.23,<1",
        "torch>=2.13,<3",
        "tqdm>=4.66,<5",
        "transformers>=5.27,<6",
    ],
    extras_require={
        "peft": ["peft>=0.22,<1"],
        "jieba": ["jieba>=0.42,<1"],
        "test": ["build", "hypothesis", "jieba", "mypy", "peft", "pytest", "ruff", "sacremoses"],
    },
    entry_points={"console_scripts": ["pgn-hf = pgn_hf.cli:main"]},
)
