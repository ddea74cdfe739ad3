"""Tells the author what the emulator left out of a source, and what to do about one that does not compile."""

import re
from collections.abc import Iterator
from pathlib import Path

from scanning import LINE_MARKER, blank

# What a GPU's compiler defines, and the emulator does not.
DEVICE_MACROS = {
    "CUDA": r"__CUDA_ARCH\w*|__CUDACC__|__NVCC__|__CUDA__",
    "HIP": r"__HIP_DEVICE_COMPILE__|__HIP_ARCH_\w+|__HIP(?:CC)?__|__HIP_PLATFORM_(?:AMD|HCC)__"
    r"|__(?:gfx|GFX)\w+|__AMDG(?:CN|PU)__",
}
COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//.*|/\*(?s:.*?)\*/')
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(if|elif|define)(?:n?def)?\b((?:.*\\\n)*.*)", re.MULTILINE)
# Headers of the toolkits, which clash with the emulator's or are empty without a GPU's compiler.
TOOLKIT_HEADER = re.compile(
    r"/(?:(?:driver_types|host_defines|cooperative_groups|mma)\.h|amd_detail/|__cccl/)"
)
EMULATOR = Path(__file__).resolve().parent
GUARD = "put it, and the code that needs it, under #ifndef LB_EMULATOR"


def is_the_authors(path: str, flags: str) -> bool:
    is_of_the_system = (
        "3" in flags and path.startswith(("/usr/include/", "/usr/lib"))
    ) or "/include/c++/" in path
    is_ours = "/include/lastbit/" in f"/{path}" or EMULATOR in Path(path).resolve().parents
    return not is_of_the_system and not is_ours and Path(path).is_file()


def authors_files(source: str) -> Iterator[tuple[str, str]]:
    """The name and the text, without comments and strings, of each."""
    entered = {path: flags for _, path, flags in LINE_MARKER.findall(source)}
    for path, flags in entered.items():
        if is_the_authors(path, flags):
            yield Path(path).name, COMMENT.sub(blank, Path(path).read_text(encoding="latin-1"))


def place(name: str, text: str, at: int) -> str:
    line = text.count("\n", 0, at) + 1
    return f"{name}:{line}"


def skipped_tests(source: str, languages: set[str]) -> list[tuple[str, str]]:
    """(macro, "FILE:LINE") for each #if that tests a device macro, itself or through another macro."""
    if not languages:
        return []
    device_macro = re.compile("|".join(DEVICE_MACROS[language] for language in sorted(languages)))
    definitions: dict[str, list[str]] = {}
    tests = []
    for name, text in authors_files(source):
        for match in DIRECTIVE.finditer(text):
            words = re.findall(r"\w+", match[2])
            if match[1] != "define":
                tests.append((words, place(name, text, match.start())))
            elif words:
                definitions.setdefault(words[0], []).extend(words[1:])
    skipped = []
    for words, where in tests:
        for word in words:  # It grows on the way.
            words.extend(new for new in definitions.get(word, []) if new not in words)
        skipped += [(macro, where) for macro in words if device_macro.fullmatch(macro)][:1]
    return skipped


def toolkit_include(source: str) -> str | None:
    """The header that the author included, and that brought in a real toolkit."""
    open_files: list[tuple[str, str]] = []
    for _, path, flags in LINE_MARKER.findall(source):
        if "2" in flags:
            del open_files[-1:]
        elif "1" in flags:
            open_files.append((path, flags))
            if TOOLKIT_HEADER.search(path):
                toolkit = str(Path(path[: path.rfind("/include/") + 1] or path).resolve())
                return next(
                    Path(file).name for file, _ in open_files if str(Path(file).resolve()).startswith(toolkit)
                )
    return None


def advice(source: str, errors: str) -> str:
    """For a source, preprocessed as far as that went, of which the compiler reported these errors."""
    missing = re.search(r"fatal error: '?([^\s:']+)(?:: No such file|' file not found)", errors)
    if header := toolkit_include(source) or (missing and missing[1]):
        return f"the emulator has no {header}. If it is a GPU library's, {GUARD}."
    if re.search(r"\basm\b|Assembler messages|__builtin_(?:amdgcn|nontemporal)", errors):
        return f"the emulator runs no inline assembly or GPU builtins: {GUARD}, with plain C++ under #else."
    if re.search(r"error: .*warpSize|note: .*(?:non-const.*warpSize|warpSize.*not const)", errors):
        return "warpSize is a constant only in a plugin FOR HIP with one width. Add a plugin for each width."
    return (
        "if a GPU's compiler accepts this, the emulator lacks something "
        f"(docs/reference/emulator.md): {GUARD}."
    )
