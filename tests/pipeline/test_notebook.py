"""In a real Jupyter kernel, beside a pandas that Beam's interactive package does not support."""

import html
import os
import re
import sys

import pytest

from tests.helpers import make_files

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs code, and returns its outputs as (kind, content)."""
    from jupyter_client import KernelManager

    folder = tmp_path_factory.mktemp("notebook")
    make_files(folder / "photos", [f"{name}/{number}.jpg" for name in ("cat", "<i>dog") for number in range(5)])
    manager = KernelManager(transport="ipc", ip=str(folder / "k"), connection_file=str(folder / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(tmp_path_factory.mktemp("ipython"))})
    client = manager.client()

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=300)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return [(message["msg_type"], message["content"]) for message in messages]

    try:
        client.start_channels()
        client.wait_for_ready(120)
        run("import pandas, shardwright; assert int(pandas.__version__.split('.')[0]) >= 3")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def shown(outputs, *kinds, form="text/plain"):
    return [content["data"][form] for kind, content in outputs if kind in kinds]


def assert_one_bar(outputs, phase, total):
    assert len(shown(outputs, "display_data")) == 1
    assert [content["text"] for kind, content in outputs if kind == "stream"] == []
    drawn = shown(outputs, "display_data", "update_display_data", form="text/html")
    assert any(re.search(f"{phase} ━+ {total}/{total}", re.sub("<.*?>", "", bar)) for bar in drawn)


def test_a_build_with_a_function_from_a_cell_and_its_check(cell):
    cell("def invert(pixels, rng):\n    return 255 - pixels")
    outputs = cell("shardwright.build('photos', 'records', augment=invert, workers=1)")
    assert_one_bar(outputs, "Converting", 10)
    (table,), (text,) = shown(outputs, "execute_result", form="text/html"), shown(outputs, "execute_result")
    assert "<i>" not in table and "<i>dog: 0, cat: 1" in html.unescape(table)
    assert re.search("^status +built\nfound +10\n", text, re.MULTILINE)
    outputs = cell("shardwright.verify('records', quick=True, workers=1)")
    assert_one_bar(outputs, "Verifying", 1)
    assert re.search("^status +intact$", shown(outputs, "execute_result")[0], re.MULTILINE)


def test_rows_on_beams_runner_and_without_progress(cell):
    cell("rows = pandas.DataFrame({'n': range(7)}).to_dict('records')")
    outputs = cell("shardwright.write_examples(rows, 'rows', beam_args=['--runner=FnApiRunner'])")
    assert_one_bar(outputs, "Writing shards", 7)
    outputs = cell(
        "shardwright.write_examples(rows, 'quiet', progress=False, beam_args=['--direct_running_mode=in_memory'])\n"
        "[int(row['n']) for row in shardwright.read('quiet')]"
    )
    assert shown(outputs, "execute_result", "display_data") == ["[0, 1, 2, 3, 4, 5, 6]"]
