"""`pgn-hf serve`: a task's pipeline over HTTP."""

import argparse
from importlib.util import find_spec

from ..deploy.serving.limits import MAX_BODY_SIZE, MAX_QUEUE, STOP_TIMEOUT, TOKEN_VARIABLE
from .extract import add_record_flags
from .flags import flag_name, in_range
from .generate_flags import add_generate_flags, generate_options, load_pipeline
from .translate import add_translation_flags

_OWN_FLAGS = {
    "generate": (),
    "translate": ("keep", "keep_pattern", "glossary", "markup"),
    "summarize": (),
    "extract": ("threshold", "schema", "language"),
    "answer": (),
}


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pgn-hf serve",
        description="Serve a model with Hugging Face's and OpenAI's protocols, and a page to try it. "
        f"If {TOKEN_VARIABLE} is set, a request needs it as its bearer token. Any --host but loopback needs one. "
        "The model's and the task's flags are the defaults of each request.",
    )
    parser.add_argument(
        "--task", choices=_OWN_FLAGS, default="generate", help="as that command; answer is ask (default: %(default)s)"
    )
    parser.add_argument("--host", default="127.0.0.1", help="the default, %(default)s, is this machine alone")
    parser.add_argument("--no-token", action="store_true", help="let anyone who can reach --host use the model")
    for flag, least, most, default, summary in (
        ("--port", 0, 65535, 8000, "0 takes a free one"),
        ("--max-queue", 1, None, MAX_QUEUE, "with N requests waiting, the next gets 503"),
        ("--max-body-size", 1, None, MAX_BODY_SIZE, "a request of more than N bytes gets 413"),
        ("--stop-timeout", 1, None, STOP_TIMEOUT, "after SIGTERM, open requests have N seconds to finish"),
    ):
        kind = in_range(int, least, most)
        parser.add_argument(flag, type=kind, default=default, metavar="N", help=f"{summary} (default: {default})")
    add_generate_flags(parser)
    add_translation_flags(parser)
    add_record_flags(parser, parser, examples=False)
    arguments = parser.parse_args(argv)

    for task, names in _OWN_FLAGS.items():
        for name in names:
            if task != arguments.task and getattr(arguments, name) not in (None, []):
                parser.error(f"{flag_name(name)} is for --task {task}")
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise ImportError("Serving needs FastAPI and uvicorn. Install them with: pip install 'pgn_hf[serve]'")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    from ..data.glossary import read_glossary
    from ..deploy.serving.server import serve
    from ..deploy.serving.service import TASKS, Service

    of_task = {name: getattr(arguments, name) for name in ("keep", "markup", *_OWN_FLAGS["extract"])}
    of_task["keep_patterns"] = arguments.keep_pattern
    if arguments.task == "translate":
        of_task["tgt_lang"] = arguments.tgt_lang
        of_task["glossary"] = arguments.glossary and read_glossary(
            arguments.glossary, arguments.tgt_lang, arguments.src_lang
        )
    options = generate_options(arguments) | {name: value for name, value in of_task.items() if value not in (None, [])}
    serve(
        lambda: Service(
            arguments.task, load_pipeline(arguments, TASKS[arguments.task].pipeline), options, arguments.model
        ),
        arguments.host,
        arguments.port,
        arguments.max_queue,
        arguments.max_body_size,
        arguments.stop_timeout,
        arguments.no_token,
    )
