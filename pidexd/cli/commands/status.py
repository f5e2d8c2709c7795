"""The commands that replace PIDEX's status script. Each works with or without a daemon."""

import contextlib
import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from pidexd.cli.client import Client, ConnectionLostError, EmbeddedClient, NoDaemonError
from pidexd.cli.output import notify, print_json
from pidexd.cli.parser import add_json_flag, examples
from pidexd.cli.session import ask_daemon
from pidexd.config.lane_file import save_lane_file
from pidexd.config.lanes import split_lane_id
from pidexd.config.places import Places
from pidexd.core.errors import TRY_AGAIN, PidexdError
from pidexd.core.formats.documents import parse_json, read_json
from pidexd.core.redact import redact, remember_environment
from pidexd.health.answers import config_answer, show_answer
from pidexd.health.classify import WARNING_TYPES, classify
from pidexd.health.status import LaneHealth

_LANE = "pidex-critic:deepseek:deepseek-v4-pro"


def _describe(parser: ArgumentParser, example: str, *, lane: bool = False) -> None:
    if lane:
        parser.add_argument("--lane", required=True, help="AGENT:PROVIDER:MODEL")
    add_json_flag(parser, "print the JSON on one line")
    parser.epilog = examples(example)


def _print(answer: dict[str, Any], args: Namespace) -> int:
    print_json(answer, one_line=args.json)
    return 0 if answer["ok"] else 1


def add_show(parser: ArgumentParser) -> None:
    _describe(parser, "show | jq .warnings")


def run_show(args: Namespace, places: Places) -> int:
    answer = ask_daemon(places, "GET", "/v1/status")
    return _print(answer or show_answer(places), args)


def add_config(parser: ArgumentParser) -> None:
    _describe(parser, "config | jq .config > lanes.json")


def run_config(args: Namespace, places: Places) -> int:
    answer = ask_daemon(places, "GET", "/v1/config") or config_answer(places)
    answer.pop("revision", None)
    return _print(answer, args)


def add_save_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config-json", required=True, metavar="JSON|@FILE", help="the whole lane config"
    )
    _describe(parser, "save-config --config-json @lanes.json")


def run_save_config(args: Namespace, places: Places) -> int:
    given = args.config_json
    try:
        file = os.path.expanduser(given[1:]) if given.startswith("@") else None
        raw = (
            parse_json(given, "--config-json") if file is None else read_json(file, allow_pipe=True)
        )
        answer = ask_daemon(places, "PUT", "/v1/config", {"config": raw})
        return _print(answer or {"ok": True, "config_path": save_lane_file(places, raw)}, args)
    except FileNotFoundError:
        refusal = f"--config-json: {given[1:]} does not exist"
    except PidexdError as error:
        # The daemon's refusal arrives as its code and status, not as its class.
        if error.status >= TRY_AGAIN or error.code in (PidexdError.code, ConnectionLostError.code):
            raise
        refusal = error.message
    print(json.dumps({"ok": False, "errors": [refusal]}), file=sys.stderr)
    return 2


def add_classify(parser: ArgumentParser) -> None:
    parser.add_argument("--message", required=True, help="what the provider said")
    add_json_flag(parser)
    parser.epilog = examples("classify --message '402 Insufficient Balance'")


def run_classify(args: Namespace, places: Places) -> int:
    if args.json:
        return _print({"ok": True, "type": classify(args.message)}, args)
    print(classify(args.message))
    return 0


def add_warn(parser: ArgumentParser) -> None:
    _describe(parser, f"warn --lane {_LANE} --message 'Insufficient Balance'", lane=True)
    parser.add_argument("--message", required=True, help="what the provider said")
    parser.add_argument("--type", choices=sorted(WARNING_TYPES), help="default: from the message")
    parser.add_argument("--no-telegram", action="store_true", help="send no alert")


def run_warn(args: Namespace, places: Places) -> int:
    from pidexd.health.alerts.credentials import load_credentials, switched_off

    kind, message = args.type or classify(args.message), _without_secrets(args.message)
    wanted = not args.no_telegram and not switched_off()
    body = {"lane": args.lane, "message": message, "type": kind, "telegram": wanted}
    answer = _change(
        places, "warn", body, lambda h: h.record_failure(args.lane, message, kind, cool=False)
    )
    # Only a process with the Telegram token can queue the alert. Setting the warning again
    # through one changes nothing else.
    if wanted and not answer.get("telegram_configured"):
        if load_credentials():
            from pidexd.server.embedded import embedded_services

            with embedded_services(places) as embedded:
                EmbeddedClient(embedded).post("/v1/lanes/warn", body)
        elif not answer:
            # ask_daemon skips a daemon with another lane config, but it may hold the token.
            with contextlib.suppress(NoDaemonError):
                Client(places.socket).post("/v1/lanes/warn", body)
    return _print({"ok": True, "state_path": answer.get("state_path", places.status_file)}, args)


def add_success(parser: ArgumentParser) -> None:
    _describe(parser, f"success --lane {_LANE}", lane=True)
    parser.add_argument("--message", default="success", help="kept with the lane's status")


def run_success(args: Namespace, places: Places) -> int:
    message = _without_secrets(args.message)
    body = {"lane": args.lane, "message": message}
    _change(places, "success", body, lambda health: health.record_success(args.lane, message))
    return _print({"ok": True}, args)


def add_clear(parser: ArgumentParser) -> None:
    _describe(parser, f"clear --lane {_LANE}", lane=True)


def run_clear(args: Namespace, places: Places) -> int:
    was_known = args.lane in LaneHealth(places).read()[0]["lanes"]
    _change(places, "clear", {"lane": args.lane}, lambda health: health.clear(args.lane))
    if not was_known:
        notify(f"{args.lane} had nothing to clear; `pidexd show` lists the lanes")
    return _print({"ok": True}, args)


def _without_secrets(message: str) -> str:
    """Redacts here, because the daemon does not know the keys in this shell's environment."""
    remember_environment(os.environ)
    return redact(message)


def _change(
    places: Places, action: str, body: dict[str, Any], here: Callable[[LaneHealth], None]
) -> dict[str, Any]:
    split_lane_id(body["lane"])
    answer: dict[str, Any] | None = ask_daemon(places, "POST", f"/v1/lanes/{action}", body)
    if answer is None:
        here(LaneHealth(places, on_broken=notify))
    return answer or {}
