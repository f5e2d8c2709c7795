import os
from pathlib import Path

import pytest

from pidexd.config.reader import fields_of
from pidexd.config.settings import Settings, SettingsFile, load_settings
from pidexd.core.errors import ConfigError
from pidexd.runners.codex.home import toml_value

# For each setting: a variable's text, and the value that it and the file give.
SAMPLES = {
    "max_concurrency": (" 256 ", 256),
    "lanes": ("codex a/b/c", ["codex", "a/b/c"]),
    "fallbacks": ('{"a/b": "c/d"}', {"a/b": "c/d"}),
    "hooks": ('{"pre-push": {"lanes": "a/b"}}', {"pre-push": {"lanes": ["a/b"]}}),
    "fence": ("Landlock", "landlock"),
    "watch": ("/a::/b c", ["/a", "/b c"]),
    "stage_events": ("off", False),
    "primary_wait_seconds": ("0.5", 0.5),
    "kill_grace_seconds": ("0", 0),
    "drain_seconds": ("3600", 3600),
    "max_attempts": ("1", 1),
    "stale_after_hours": ("1.5", 1.5),
    "retention_days": ("7", 7),
    "cache_paths": ("[]", []),
    "extra_cache_paths": ("*.o:out", ["*.o", "out"]),
    "scratch_dir": ("/var/tmp", "/var/tmp"),
    "log_level": ("DEBUG", "debug"),
    "runners.my_lint.command": ("sh 'my review.sh'", ["sh", "my review.sh"]),
    "pi.program": ("/opt/pi", "/opt/pi"),
    "pi.args": ('["-e", "a b.ts"]', ["-e", "a b.ts"]),
    "codex.program": ("codex2", "codex2"),
    "codex.args": ("--oss", ["--oss"]),
    **{
        f"{name}.{key}": sample
        for name in ("claude-code", "gemini-cli", "opencode-cli")
        for key, sample in {"program": ("/opt/x", "/opt/x"), "args": ("--x", ["--x"])}.items()
    },
    "api.max_turns": ("7", 7),
    "api.providers": (
        '{"local": {"base_url": "http://h/v1", "key_env": "K"}}',
        {"local": {"base_url": "http://h/v1", "key_env": "K"}},
    ),
    "untrusted": ("true", True),
    "network.allow": ("a.test:443 [::1]:80", ["a.test:443", "[::1]:80"]),
    "isolation.lanes": ("false", False),
    "isolation.variables": ("TEAM_* CI", ["TEAM_*", "CI"]),
    "isolation.read": ("/opt/a ~/b", ["/opt/a", "/home/u/b"]),
    "container.engine": ("podman --remote", ["podman", "--remote"]),
    "forge.kind": ("GitLab", "gitlab"),
    "forge.repository": ("team/shop.git", "team/shop"),
    "forge.account": ("bot", "bot"),
    "telegram.api_base": ("http://127.0.0.1:1", "http://127.0.0.1:1"),
    "telegram.message_thread_id": ("42", 42),
    "dashboard.enabled": ("false", False),
    "proofs.enabled": ("false", False),
    "proofs.max_per_run": ("3", 3),
    "proofs.timeout_seconds": ("0.5", 0.5),
    "proofs.test_timeout_seconds": ("90", 90),
    "proofs.memory_mb": ("512", 512),
    "proofs.processes": ("64", 64),
    "dashboard.port": ("8123", 8123),
    **{
        f"limits.{name}": ("77", 77)
        for name in type(Settings.model_construct().limits).model_fields
    },
}


@pytest.fixture
def load(places, monkeypatch):
    def loading(toml="", **variables):
        Path(places.settings_file).write_bytes(toml.encode() if isinstance(toml, str) else toml)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_settings(places)

    return loading


def value_of(settings, key):
    value = settings.model_dump()
    for name in key.split("."):
        value = value[name]
    return value


def test_every_setting_has_a_sample():
    # A forge's address is not valid alone, and has tests of its own.
    sampled = {*SAMPLES, "forge.url"}
    tables = {key[:-1] for key in fields_of(Settings)} | {("runners",)}
    assert {".".join(key) for key in fields_of(Settings).keys() - tables} <= sampled


def test_the_contracts_defaults_need_no_file(places):
    settings = load_settings(places)
    assert (settings.max_concurrency, settings.fence) == (3, "auto")
    assert settings.telegram.api_base == "https://api.telegram.org"
    assert settings.watched_folders(places) == [f"{places.state}/pipeline-events"]


@pytest.mark.parametrize("key", SAMPLES)
def test_each_setting_comes_from_the_file(load, key):
    value = SAMPLES[key][1]
    assert value_of(load(f"{key} = {toml_value(value)}"), key) == value


@pytest.mark.parametrize("key", SAMPLES)
def test_each_setting_comes_from_its_variable(load, key):
    text, value = SAMPLES[key]
    name = key.upper().replace(".", "_").replace("-", "_")
    assert value_of(load(**{f"PIDEXD_{name}": text}), key) == value


def test_a_variable_overrides_only_its_own_setting(load):
    settings = load(
        'max_concurrency = 5\nfence = "manifest"\n[limits]\nqueue = 2\nrow_kb = 3\n'
        '[runners.a]\ncommand = ["a"]',
        PIDEXD_MAX_CONCURRENCY="6",
        PIDEXD_FENCE="",
        PIDEXD_LIMITS='{"row_kb": 4, "inline_kb": 9}',
        PIDEXD_LIMITS_ROW_KB="5",
        PIDEXD_RUNNERS='{"B": {"command": ["b"]}}',
        PIDEXD_RUNNERS_C='{"command": ["c"]}',
        PIDEXD_TELEGRAM_BOT_TOKEN="names no setting",
    )
    assert (settings.max_concurrency, settings.fence) == (6, "manifest")
    assert (settings.limits.queue, settings.limits.row_kb, settings.limits.inline_kb) == (2, 5, 9)
    commands = {name: runner.command for name, runner in settings.runners.items()}
    assert commands == {"a": ["a"], "B": ["b"], "c": ["c"]}


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("max_concurrency = 0", "max_concurrency: Input should be greater than or equal to 1"),
        ("max_concurrency = 257", "max_concurrency: Input should be less than or equal to 256"),
        ("max_concurrency = true", "max_concurrency: must be a number"),
        ("max_concurrency = 2.5", "max_concurrency: Input should be a valid integer"),
        ('drain_seconds = "1.500"', "drain_seconds: is ambiguous"),
        ("retention_days = inf", "retention_days: Input should be less than"),
        ("retention_days = nan", "retention_days: Input should be"),
        ('fence = "none"', "'auto', 'overlay', 'landlock' or 'manifest'"),
        ('stage_events = "maybe"', "stage_events: Input should be a valid boolean"),
        ("max_concurency = 2", "unknown field (did you mean max_concurrency?)"),
        ("queue = 2", "did you mean limits.queue?"),
        ('[telegram]\nfence = "auto"', "did you mean fence, above the first [table]?"),
        ('_env_file = "x"', "env_file: unknown field"),
        ('watch = [""]', "watch.0: String should have at least 1 character"),
        ('scratch_dir = "a\\u0000"', "scratch_dir: may not hold a NUL"),
        ('runners.a.command = "sh x"', "runners.a.command: must be a list"),
        ("runners.a.command = []", "runners.a.command: must start with a program"),
        ("[runners.a]", "runners.a.command: is required"),
        ('runners."a:b".command = ["x"]', "'a:b' cannot be a provider"),
        ("limits = 3", "limits: must be a table"),
        ('telegram.api_base = "ftp://x"', "telegram.api_base: String should match"),
        ("\nfence = auto", "invalid TOML: Invalid value (at line 2, column 9)"),
        ("max_concurrency =\u00a04", "there is a no-break space"),
        ("fence = “auto”", "there is a left double quotation mark"),
        pytest.param("a = " + "[" * 5000, "invalid TOML", id="deep"),
        (b"\n# caf\xe9", "line 2: the text is not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(load, places, toml, cause):
    with pytest.raises(ConfigError) as raised:
        load(toml)
    assert raised.value.message.startswith(f"{places.settings_file}: ")
    assert cause in raised.value.message


@pytest.mark.parametrize(
    ("variable", "text", "cause"),
    [
        ("PIDEXD_MAX_CONCURRENCY", "many", "valid integer"),
        ("PIDEXD_LIMITS_QUEUE", "1.000", "ambiguous"),
        ("PIDEXD_LIMITS_QUEUE", "1,000", "ambiguous"),
        ("PIDEXD_WATCH", "[/a]", "invalid JSON"),
        ("PIDEXD_PI_ARGS", "-e 'x", "no closing quotation"),
        ("PIDEXD_LIMITS", "3", "must be a table"),
        ("PIDEXD_RUNNERS_A", "{}", "is required"),
    ],
)
def test_a_bad_variable_is_named_with_the_cause(load, variable, text, cause):
    with pytest.raises(ConfigError, match=f"^{variable}: .*{cause}"):
        load(**{variable: text})


def test_each_fault_is_laid_at_its_own_door_and_no_value_is_echoed(load, places):
    with pytest.raises(ConfigError) as raised:
        load(
            'telegram.bot_token = "hunter2"',
            PIDEXD_FENCE="hunter3",
            PIDEXD_TELEGRAM_API_BASE="http://h",
        )
    message = raised.value.message
    assert f"{places.settings_file}: telegram.bot_token: unknown field" in message
    assert "PIDEXD_FENCE: fence:" in message
    assert "hunter" not in message
    assert "API_BASE" not in message


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_from_any_editor_reads_the_same(load, encoding, line_end):
    text = 'max_concurrency = 7\n[runners.a]\ncommand = ["prüfe", "日本"]\n'
    settings = load(text.replace("\n", line_end).encode(encoding))
    assert (settings.max_concurrency, settings.runners["a"].command) == (7, ["prüfe", "日本"])


def test_paths_do_not_depend_on_the_working_directory(load, places):
    settings = load(
        'watch = ["events", "~/e"]\nscratch_dir = "tmp"\npi.program = "bin/pi"\n'
        'codex.program = "~/codex"\nrunners.a.command = ["~/a", "~/b"]\nrunners.b.command = ["./b"]'
    )
    assert settings.watched_folders(places) == [f"{places.root}/events", "/home/u/e"]
    assert settings.scratch_dir == f"{places.root}/tmp"
    assert (settings.pi.program, settings.codex.program) == (
        f"{places.root}/bin/pi",
        "/home/u/codex",
    )
    assert [r.command for r in settings.runners.values()] == [["/home/u/a", "~/b"], ["./b"]]


def test_a_dangling_link_is_not_taken_for_no_file(places):
    os.symlink("gone", places.settings_file)
    with pytest.raises(ConfigError, match="does not exist"):
        load_settings(places)


def test_stage_events_are_off_by_default_in_a_pidex_checkout(load, places):
    assert load().follows_stage_events(places)
    Path(places.root, "extensions/pidex").mkdir(parents=True)
    assert not load().follows_stage_events(places)
    assert load("stage_events = true").follows_stage_events(places)


def test_an_edit_is_picked_up_and_a_broken_one_leaves_the_last_good_settings(places):
    path, file = Path(places.settings_file), SettingsFile(places)
    path.write_text("max_concurrency = 9")
    assert (file.reload().max_concurrency, file.error) == (9, None)
    path.write_text("max_concurrency =")
    assert file.reload().max_concurrency == 9
    assert "invalid TOML" in file.error
    path.unlink()
    assert (file.reload().max_concurrency, file.error) == (3, None)
