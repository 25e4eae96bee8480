"""`pgn-hf serve`: a task's pipeline over HTTP."""

import argparse

from ..data.glossary import read_glossary
from ..deploy.serving.server import serve
from ..deploy.serving.service import TASKS, Service
from .generate_flags import generate_options, load_pipeline


def run(arguments: argparse.Namespace) -> None:
    of_task = {name: getattr(arguments, name) for name in ("keep", "markup", "threshold")}
    of_task["keep_patterns"] = arguments.keep_pattern
    if arguments.task == "translate":
        of_task["tgt_lang"] = arguments.tgt_lang
        of_task["glossary"] = arguments.glossary and read_glossary(arguments.glossary, arguments.tgt_lang)
    options = generate_options(arguments) | {name: value for name, value in of_task.items() if value not in (None, [])}
    serve(
        lambda: Service(arguments.task, load_pipeline(arguments, TASKS[arguments.task].pipeline), options),
        arguments.host,
        arguments.port,
        arguments.max_queue,
        arguments.max_body_size,
        arguments.stop_timeout,
    )
