import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from smapdask import InputError
from smapdask.batch.patterns import Fields
from smapdask.batch.pipeline import Pipeline
from smapdask.config.options import Options

START = "inputs: scans/*.tif\noutput: out/{name}.zarr\n"
SEGMENT = START + "segment:\n  "
any_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def load(tmp_path):
    (tmp_path / "scans").mkdir()

    def loaded(text, encoding="utf-8"):
        (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
        return Pipeline.load(tmp_path / "p.yaml")

    return loaded


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("crop: 10:20", {"crop": "10:20"}),
        ("crop: [10:20, ':', 5:50]", {"crop": "10:20,:,5:50"}),
        ("crop: [[1, 2], [3, 4]]", {"crop": "1:2,3:4"}),
        ("memory: 2 GB", {"memory": 2 * 10**9}),
        ("names: [no, on, 1.50]", {"names": ("no", "on", "1.50")}),
        ("names: pore, solid", {"names": ("pore", "solid")}),
        ("spacing: 1e-3", {"spacing": 0.001}),
        ("spacing: [2, 0.5, 5e-1]", {"spacing": (2, 0.5, 0.5)}),
        ("spacing: 2, 0.5, 0.5", {"spacing": (2, 0.5, 0.5)}),
        ("seed: 010", {"seed": 10}),
        ("dataset: 001", {"dataset": "001"}),
        ("classes: '3'", {"classes": 3}),
        ("classes:", {}),
        ("probabilities: Yes", {"probabilities": True}),
        ("{method: rjmcmc, whole-chain: true}", {"method": "rjmcmc", "whole_chain": True}),
        ("{method: rjmcmc, whole_chain: true}", {"method": "rjmcmc", "whole_chain": True}),
    ],
)
def test_values_mean_what_was_typed(typed, meant, load):
    assert load(SEGMENT + typed).options == Options(**meant)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("- a", "the file must be lines of"),
        ("inputs: scans/*", "needs the key output"),
        (START + "tabel: t.csv", "line 3: tabel is not a known key: did you mean table"),
        (START + "classes: 2", "classes is not a known key: indent it under segment"),
        (START + "output: b/{name}", "output is given twice, first on line 2"),
        (START + "table: t.xlsx", r"table must name one \.csv file"),
        (START + "settle: soon", "settle must be a time"),
        (START + "version: 2", "version needs a newer"),
        (START + "segment: {classes:2}", "segment.classes:2 is not a known key"),
        (SEGMENT + "clases: 2", "segment.clases .* did you mean classes"),
        (SEGMENT + "classes: two", "segment.classes must be a whole number, not 'two'"),
        (SEGMENT + "classes: 99", "under segment: classes must be"),
        (SEGMENT + "unit: um.", "segment.unit must be one of"),
        (START.replace(": ", ":\xa0", 1), "line 1 has a no-break space"),
        (SEGMENT + "overwrite: maybe", "segment.overwrite must be true or false"),
        (SEGMENT + "whole-chain: no\n  whole_chain: no", "whole_chain is given twice"),
        (SEGMENT + "mask: none.tif", "segment.mask names .* which does not exist"),
        (SEGMENT + "cluster: none.yaml", r"cannot read .*none\.yaml"),
        (SEGMENT + "cluster: a\n  scheduler: b", "keep one"),
        (SEGMENT + "model: m/{name}.json\nseries-model: m.json", "keep one"),
        (START + "segment:\n\tclasses: 2", "line 4.*not tabs"),
        ("inputs: scans/*\noutput: {name}.zarr", "line 2.*'output: {name}.zarr'.*quotes"),
        ("inputs: scans/*\noutput: {name}", "line 2: output must be one value.*quotes"),
        ("inputs: *.tif\noutput: o", r"line 1.*'inputs: \*.tif'.*quotes"),
        ("inputs: scans/*\noutput: o.zarr", "output needs {name}"),
        ("inputs: scans/*\noutput: o/{stem}.zarr", "output may hold .* not {stem}"),
        ("inputs: scans/*\noutput: o/{name}.h5", "output is wrong"),
        ("inputs: scans/*\noutput: $NO_SUCH/{name}", r"output starts with \$NO_SUCH"),
        ("inputs: scnas/*\noutput: o/{name}", "inputs names .*scnas, which does not exist"),
        ("inputs: " + "[" * 600, "cannot read"),
        ("#" * (2 << 20), "the limit is 1 MB"),
    ],
    ids=lambda value: value[-30:],
)
def test_mistakes_name_the_key(text, message, load):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_the_same_pipeline(encoding, load):
    text = SEGMENT + "names: [grès, air]\n"
    assert load(text.replace("\n", "\r\n").replace("/", "\\"), encoding) == load(text)


@pytest.mark.parametrize(("text", "seconds"), [("30", 30), ("10 min", 600), ("2 hours", 7200)])
def test_settle_takes_a_unit(text, seconds, load):
    assert load(f"{START}settle: {text}").settle == seconds


@any_folder
@given(st.text("ab.*[]{}\\ é$", min_size=1))
def test_any_name_goes_into_the_output_as_it_is(load, name):
    output = load(START).output
    path = output.at(Fields(name, "scans"))
    assert path.name == f"{name}.zarr"
    assert output.covers(path / "0/c")


@any_folder
@given(
    st.sampled_from([*Options.__dataclass_fields__, "mask", "model"]),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1:,{*/.\0"),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("a"), inner),
    ),
)
def test_any_value_is_taken_or_refused_in_one_line(load, key, value):
    try:
        outcome = load(SEGMENT + json.dumps({key: value}))
    except InputError as error:
        outcome = error
    assert isinstance(outcome, Pipeline) or len(str(outcome).splitlines()) == 1
