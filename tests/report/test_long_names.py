import html
import re

from tests.eager import build
from tests.helpers import make_files, photo_bytes


def test_long_names_that_start_alike_stay_apart(tmp_path, out):
    kinds = [f"a_family_of_birds_with_a_very_long_latin_name_and_its_species_{n}" for n in range(2)]
    names = [f'{kinds[n % 2]}/export_2024_"camera"_north_gate_frame_{n:06d}.jpg' for n in range(6)]
    build(make_files(tmp_path / "in", {name: photo_bytes(n) for n, name in enumerate(names)}), out)
    found = re.findall(r'class="name" title="([^"]*)">([^<]*)<', (out / "report.html").read_text())
    shown = {html.unescape(whole): html.unescape(text) for whole, text in found}
    assert shown.keys() == {*kinds, *names} and len(set(shown.values())) == 8
    assert shown[names[3]] == 'a_family_of_bird…era"_north_gate_frame_000003.jpg'
