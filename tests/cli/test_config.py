import codecs
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dictlearn_cli.settings.config import MAX_CONFIG_BYTES

CLEAN = "penalty: l1\nlearning_rate: 0.001\natoms: 10\npatch_size: 4x6\n"


@pytest.fixture
def resolve(dictlearn, folder):
    def with_config(content, *flags, command="train", status=0):
        (folder / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        line = (command, "-c", "c.yaml", "--print-config", "--json", *flags)
        result = dictlearn(*line, status=status)
        return json.loads(result.stdout) if status == 0 else result

    return with_config


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("0.001", "' 0.001 '").replace("10", '"10"'),
        CLEAN.replace("10", "010"),
        CLEAN.replace("10", "10.0"),
        CLEAN.replace("_", "-"),
        CLEAN.replace("_", " "),
        CLEAN.replace("atoms", "--atoms"),
        CLEAN.replace("4x6", "[4, 6]"),
        CLEAN.upper(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  # é\n\n"),
        CLEAN.replace("\n", "\t# after a tab\n").replace(": ", ":\t"),
        CLEAN.replace(": ", ":\N{NO-BREAK SPACE}"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}---\n",
        CLEAN + "encode:\n  # stride: 2\n",
        "Train:\n" + "".join(f"    {line}\n" for line in CLEAN.splitlines()),
        "extract_patches: &shared\n  patch_size: 4x6\n"
        "train:\n  <<: *shared\n  penalty: l1\n  learning_rate: 0.001\n  atoms: 10\n",
    ],
)
def test_settings_as_people_type_them(resolve, content):
    values = resolve(content)
    found = [values[key] for key in ("penalty", "learning_rate", "atoms", "patch_size")]
    assert found == ["l1", 0.001, 10, [4, 6]]


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "---\n", codecs.BOM_UTF8])
def test_an_empty_file_changes_nothing(resolve, dictlearn, content):
    assert [resolve(content)] == dictlearn("train", "--print-config", "--json").records


def test_flags_overrule_a_section_which_overrules_the_top_level(resolve):
    content = "denoise:\n  sigma: 2\nsigma: 1\nadapt: yes\natoms: 64\n"
    assert resolve(content, command="degrade")["sigma"] == 1
    assert resolve(content, command="denoise")["sigma"] == 2
    assert resolve(content, command="denoise")["adapt"] is True
    flagged = resolve(content, "--sigma", 3, "--no-adapt", command="denoise")
    assert (flagged["sigma"], flagged["adapt"]) == (3, False)


def test_paths_come_from_a_file_and_stay_with_their_command(dictlearn, folder, picture):
    picture("a.png")
    printed = dictlearn("degrade", "-o", "b.png", "--sigma", 2, "--print-config").data
    assert dictlearn("degrade", "a.png", "-c", "-", stdin=printed).stdout == "b.png\n"
    assert "b.png" not in dictlearn("denoise", "--print-config", "-c", "-", stdin=printed).stdout


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(30)
)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("atoms: 4\nlerning_rate: 1", "line 2: lerning_rate is not a setting; did you mean learn"),
        ("denoise:\n  sigam: 1", "line 2: sigam is not a setting of denoise; did you mean sigma?"),
        ("trian:\n  atoms: 4", "trian is not a command; did you mean train?"),
        ("atoms: 4\nAtoms: 8", "line 2: atoms is given twice"),
        ("batch-size: 4\nbatch_size: 8", "line 2: batch-size is given twice"),
        ("\nlambda: 0,1", "line 2: lambda is '0,1', but must be a number"),
        ("atoms: 1,024", "line 1: atoms is '1,024'"),
        ("lambda: .nan", "line 1: lambda is '.nan'"),
        ("seed:", "line 1: seed is empty"),
        ("atoms:4", "line 1: expected key: value"),
        ("atoms = 4", "line 1: expected key: value"),
        ("- atoms: 4", "line 1: expected key: value"),
        ("train:\n\tatoms: 4", "line 2: .*use spaces, not tabs"),
        ("atoms: 4\n---\natoms: 8", "line 3: a second document"),
        ("# é\n".encode("latin-1"), "save the settings as UTF-8"),
        (BOMB, "line 2: a1 is past the limit"),
        ("train: &loop\n  atoms: *loop", "past the limit"),
        ("atoms: " + "[" * 1000, "past the limit"),
        ("#" * (MAX_CONFIG_BYTES + 1), "limit of 64 KiB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_what_is_wrong_or_ambiguous_is_named(resolve, content, expected):
    message = resolve(content, status=2).stderr
    assert message.startswith("error: c.yaml")
    assert message.count("\n") == 1
    assert all(part in message for part in expected.split(".*"))


def test_a_missing_file_is_named(dictlearn, folder):
    assert "none.yaml: No such file" in dictlearn("train", "-c", "none.yaml", status=2).stderr


TOKENS = ["sigma", "denoise", "<<", ":", ": ", " ", "\n", "\t", "1", "[", "]", "{", "}", ",", "- "]
TOKENS += ["&a ", "*a", "!!int ", "!!null ", "? ", '"', "\\U", "FFFFFFFF", "%", "|", "~", "\0"]


@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_any_text_is_read_or_refused_in_one_line(resolve, text):
    result = resolve(text, command="denoise", status=None)
    assert (result.status, result.stderr.count("\n")) in ((0, 0), (2, 1))


@pytest.mark.parametrize(
    ("content", "advice"),
    [('output: "C:\\data\\d.h5"', "single quotes"), ("input: images/", "on the command line")],
)
def test_common_slips_get_their_own_advice(resolve, content, advice):
    assert advice in resolve(content, status=2).stderr


@pytest.mark.parametrize("command", ["denoise", "deblur", "train", "extract-patches"])
def test_a_top_level_key_reaches_each_command_unless_its_section_has_one(resolve, command):
    assert resolve("mask: holes.png", command=command)[command]["mask"] == "holes.png"
    own = f"mask: holes.png\n{command}:\n  mask: rim.png"
    assert resolve(own, command=command)[command]["mask"] == "rim.png"


@pytest.mark.parametrize(
    "line",
    ["encode -d", "denoise -o", "train --init", "train --mask", "deblur --psf", "train -c"],
)
def test_a_flag_that_names_one_file_refuses_a_second(dictlearn, line):
    command, flag = line.split()
    refusal = dictlearn(command, "x.png", flag, "a", flag, "b", status=2)
    assert "takes one file, but has a and b" in refusal.stderr


def test_other_flags_may_be_repeated(resolve):
    values = resolve("", "--atoms", 3, "--atoms", 4, "--mask", "m", "--mask", "m")
    assert (values["atoms"], values["train"]["mask"]) == (4, "m")


def test_a_path_that_the_locale_cannot_spell_is_refused(dictlearn, folder, monkeypatch):
    monkeypatch.setattr("os.fsencode", lambda path: str(path).encode("ascii"))
    (folder / "c.yaml").write_text("output: résultats.h5", "utf-8")
    refusal = dictlearn("train", "x.png", "-c", "c.yaml", status=2).stderr
    assert "line 1" in refusal and "this locale's encoding" in refusal
