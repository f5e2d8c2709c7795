"""Tell from a file's name what kind of file it is."""

import enum
import posixpath
import re


class Kind(enum.IntEnum):
    """In the order in which a prompt's room is spent."""

    SOURCE = 0
    TEST = 1
    OTHER = 2
    GENERATED = 3


_SOURCE = re.compile(
    r"\.(?:py[iwx]?|[cm]?[jt]sx?|vue|svelte|astro|go|rs|[ch](?:c|h|pp|xx)?|cu|mm?|java|kts?|scala"
    r"|groovy|gradle|clj[cs]?|cs|fsx?|vb|swift|dart|rb|erb|rake|php|p[lm]|lua|r|jl|exs?|erl|hs|mli?"
    r"|elm|nim|zig|sol|s|asm|f90|(?:ba|z|k|fi)?sh|ps1|bat|cmd|sql|tf|hcl|nix|proto|graphql|html?"
    r"|s?css|less|cmake|mk|bzl)$"
    r"|(?:^|/)(?:dockerfile|containerfile|makefile|jenkinsfile|rakefile|justfile)$"
    r"|^\.github/workflows/|^\.gitlab-ci\.yml$",
    re.IGNORECASE,
)
_TEST = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|e2e|testdata)/|(?:^|/)(?:test_|conftest\.)[^/]*$"
    r"|(?:[._-](?:test|spec)|[a-z]Tests?)\.\w+$"
)
_GENERATED = re.compile(
    r"\.lock[b]?$|\.lockfile$|[.-]lock\.(?:json|yaml|hcl|toml)$"
    r"|(?:^|/)(?:npm-shrinkwrap\.json|go\.sum|go\.work\.sum|Package\.resolved|pylock\.toml)$"
    r"|\.min\.(?:js|css)$|\.(?:js|css)\.map$|\.(?:snap|svg)$|\.pb\.(?:go|cc|h)$|_pb2(?:_grpc)?\.pyi?$"
    r"|\.(?:g|freezed)\.dart$|(?:^|/)(?:node_modules|site-packages)/"
)
_MEDIA = re.compile(
    r"\.(?:png|jpe?g|gif|webp|avif|ico|bmp|tiff?|psd|pdf|mp[34]|mov|webm|ogg|wav|flac|woff2?|[ot]tf"
    r"|eot|zip|t?gz|bz2|xz|zst|7z|tar|jar|whl|(?:doc|xls|ppt)x?|sqlite3?|db|parquet|np[yz]|pt|onnx"
    r"|safetensors|iso|bin|exe|dll|so|dylib|[ao]|class|pyc|wasm)$",
    re.IGNORECASE,
)
_TEST_WORDS = re.compile(r"^test_|[._-](?:test|spec)$|Tests?$")
_DEPENDENCY_FOLDERS = ("node_modules", "vendor", ".venv", "venv", "env", "bower_components")
_BUILD_FOLDERS = (
    *("build", "_build", ".build", "builddir", "target", "dist", "out", "obj", "bin", "lib", "gen"),
    *("generated", "release", "debug", "esm", "cjs", ".next", ".nuxt", ".output", ".svelte-kit"),
)


def is_dependency_folder(path: str) -> bool:
    """Whether an ignored folder of this name holds installed packages."""
    return posixpath.basename(path) in _DEPENDENCY_FOLDERS


def is_build_folder(path: str) -> bool:
    """Whether an ignored folder of this name holds what was made from the source."""
    words = posixpath.basename(path).lower().split("-")
    return any(word in _BUILD_FOLDERS for word in words)


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def has_binary_ending(path: str) -> bool:
    return bool(_MEDIA.search(path))


def kind_of(path: str, *, is_program: bool = False) -> Kind:
    if _GENERATED.search(path):
        return Kind.GENERATED
    if not (is_program or is_source(path)):
        return Kind.OTHER
    return Kind.TEST if _TEST.search(path) else Kind.SOURCE


def topic_of(path: str) -> str:
    """A name that a source file shares with its test and its header."""
    return _TEST_WORDS.sub("", posixpath.splitext(posixpath.basename(path))[0]).lower()
