"""The commands that replace PIDEX's status script. Each works with or without a daemon."""

import json
import os
import sys
import tomllib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from pidexd.cli.eligible import ask_daemon, print_json
from pidexd.cli.parser import add_json_flag, examples
from pidexd.config.lanes import save_lane_config, split_lane_id
from pidexd.config.places import Places
from pidexd.core.documents import parse_json, read_document, read_json
from pidexd.core.errors import ConfigError, UsageError
from pidexd.core.redact import remember_environment
from pidexd.health.answers import config_answer, eligible_answer, show_answer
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


def _command_runners(places: Places) -> set[str]:
    """The names under [runners], without the cost of importing the settings' models."""
    prefix = "PIDEXD_RUNNERS_"
    names = {
        name[len(prefix) :].strip("_").lower() for name in os.environ if name.startswith(prefix)
    }
    try:
        names.update(tomllib.loads(read_document(places.settings_file)).get("runners", ()))
    except FileNotFoundError:
        pass
    except (tomllib.TOMLDecodeError, ConfigError, TypeError) as error:
        print(f"pidexd: {places.settings_file}: {error}", file=sys.stderr)
    if os.environ.get("PIDEXD_RUNNERS"):
        names.update(parse_json(os.environ["PIDEXD_RUNNERS"], "PIDEXD_RUNNERS"))
    return names


def add_show(parser: ArgumentParser) -> None:
    _describe(parser, "show | jq .warnings")


def run_show(args: Namespace, places: Places) -> int:
    answer = ask_daemon(places, "GET", "/v1/status")
    return _print(answer or show_answer(places, _command_runners(places)), args)


def add_config(parser: ArgumentParser) -> None:
    _describe(parser, "config | jq .config > lanes.json")


def run_config(args: Namespace, places: Places) -> int:
    answer = ask_daemon(places, "GET", "/v1/config") or config_answer(places)
    answer.pop("revision", None)
    return _print(answer, args)


def add_eligible(parser: ArgumentParser) -> None:
    parser.add_argument("--agent", help="pidex-critic or pidex-code-reviewer")
    parser.add_argument("--trigger", help="after-plan or after-implementation")
    _describe(parser, "eligible --agent pidex-critic --trigger after-plan --json")


def run_eligible(args: Namespace, places: Places) -> int:
    answer = ask_daemon(places, "GET", "/v1/eligible", agent=args.agent, trigger=args.trigger)
    answer = answer or eligible_answer(places, _command_runners(places), args.agent, args.trigger)
    return _print(answer, args)


def add_save_config(parser: ArgumentParser) -> None:
    parser.add_argument("--config-json", required=True, metavar="JSON|@FILE")
    _describe(parser, "save-config --config-json @lanes.json")


def run_save_config(args: Namespace, places: Places) -> int:
    given = args.config_json
    try:
        raw = read_json(given[1:]) if given.startswith("@") else parse_json(given, "--config-json")
        answer = ask_daemon(places, "PUT", "/v1/config", {"config": raw})
        return _print(answer or {"ok": True, "config_path": save_lane_config(places, raw)}, args)
    except FileNotFoundError:
        refusal = f"--config-json: {given[1:]} does not exist"
    except (ConfigError, UsageError) as error:
        refusal = error.message
    print(json.dumps({"ok": False, "errors": [refusal]}), file=sys.stderr)
    return 2


def add_classify(parser: ArgumentParser) -> None:
    parser.add_argument("--message", required=True)
    add_json_flag(parser)
    parser.epilog = examples("classify --message '402 Insufficient Balance'")


def run_classify(args: Namespace, places: Places) -> int:
    if args.json:
        return _print({"ok": True, "type": classify(args.message)}, args)
    print(classify(args.message))
    return 0


def add_warn(parser: ArgumentParser) -> None:
    _describe(parser, f"warn --lane {_LANE} --message 'Insufficient Balance'", lane=True)
    parser.add_argument("--message", required=True)
    parser.add_argument("--type", choices=sorted(WARNING_TYPES), help="default: from the message")
    parser.add_argument("--no-telegram", action="store_true", help="send no alert")


def run_warn(args: Namespace, places: Places) -> int:
    from pidexd.alerts.credentials import load_credentials, switched_off

    kind = args.type or classify(args.message)
    wanted = not args.no_telegram and not switched_off()
    body = {"lane": args.lane, "message": args.message, "type": kind, "telegram": wanted}
    answer = _change(
        places, "warn", body, lambda h: h.record_failure(args.lane, args.message, kind, cool=False)
    )
    if wanted and not answer.get("telegram_configured") and load_credentials():
        from pidexd.cli.client import Client
        from pidexd.daemon.embedded import embedded_services

        # Only this process has the token. The warning is set again, which changes nothing.
        with embedded_services(places) as path:
            Client(path).post("/v1/lanes/warn", body)
    return _print({"ok": True, "state_path": answer.get("state_path", places.status_file)}, args)


def add_success(parser: ArgumentParser) -> None:
    _describe(parser, f"success --lane {_LANE}", lane=True)
    parser.add_argument("--message", default="success")


def run_success(args: Namespace, places: Places) -> int:
    body = {"lane": args.lane, "message": args.message}
    _change(places, "success", body, lambda health: health.record_success(args.lane, args.message))
    return _print({"ok": True}, args)


def add_clear(parser: ArgumentParser) -> None:
    _describe(parser, f"clear --lane {_LANE}", lane=True)


def run_clear(args: Namespace, places: Places) -> int:
    _change(places, "clear", {"lane": args.lane}, lambda health: health.clear(args.lane))
    return _print({"ok": True}, args)


def _change(
    places: Places, action: str, body: dict[str, Any], here: Callable[[LaneHealth], None]
) -> dict[str, Any]:
    split_lane_id(body["lane"])
    answer: dict[str, Any] | None = ask_daemon(places, "POST", f"/v1/lanes/{action}", body)
    if answer is None:
        remember_environment(os.environ)
        here(LaneHealth(places))
    return answer or {}
