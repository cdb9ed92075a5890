"""The console in a real browser, on the real stack."""

import csv
from urllib.parse import urlencode

import pytest
from selenium.webdriver import ActionChains, Keys

from bandwatch.access.secrets import Secrets
from bandwatch.client import load_config
from bandwatch.client.training import list_labels, training, wait_for_swap
from bandwatch.recordings.opening import open_recording
from bandwatch.refit.simulated import simulated_for
from bandwatch.sensor.uplink import Uplink
from bandwatch.stack.tools import cache_dir
from bandwatch.v1 import training_pb2 as pb
from tests.labels.devices import METER, TYRE
from tests.pipeline.browser import open_browser
from tests.pipeline.helpers import by_hand, new_name, wait_for_history, wait_until

pytestmark = pytest.mark.timeout(900)  # the first run may fetch a browser
# Whether a box has the hue of the legend's first label: the picture under the boxes is grey.
IS_ON_THE_MAP = """
    const [canvas, swatch] = [".map .boxes", ".map .swatch"].map((s) => document.querySelector(s));
    if (!swatch || !document.querySelector(".map .scale")) return false;
    const wanted = swatch.style.backgroundColor.match(/\\d+/g);
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const isNear = (at) => wanted.every((level, part) => Math.abs(data[at + part] - level) < 32);
    return data.some((_, at) => at % 4 === 0 && isNear(at));
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("downloads")) as page:
        yield page


@pytest.fixture
def page(browser):
    yield browser
    faults = browser.faults()
    browser.open("about:blank")  # or it would go on polling
    assert not faults


def address(stack, view, **filters):
    return f"{stack.config.address('console')}/#{view}?{urlencode(filters)}"


def send(stack, sensor, device, numbers):
    for number in numbers:
        Uplink(stack.config).publish(device.blocks(number, sensor))


def names_given(stack, sensor):
    return [label.name for label in list_labels(stack.config, pb.LabelSelection(source=sensor))]


@pytest.fixture
def sensor(stack, model):
    """A name whose labels are withdrawn afterwards, along with any model that they taught."""
    name = new_name()
    yield name
    with training(stack.config) as train:
        if names_given(stack, name):
            train.Withdraw(pb.LabelSelection(source=name))
        train.Promote(pb.PromoteRequest(model=model.id))
    wait_for_swap(stack.config, model.id)


def test_a_group_that_is_labelled_names_later_emissions(page, stack, model, sensor):
    simulated_for(model, cache_dir())  # here, and not at the refit's low priority
    page.open(address(stack, "live", sensor=sensor))
    page.see("h3", "Nothing matches")
    send(stack, sensor, METER, range(5))
    page.see("tbody tr", sensor)
    wait_until(lambda: page.driver.execute_script(IS_ON_THE_MAP))
    send(stack, sensor, TYRE, range(2))
    wait_for_history(stack)

    page.open(address(stack, "review", sensor=sensor))
    page.click(".queue button", "5 results")
    page.see("h2", "Label 5 results")
    page.see("figure .point")
    assert page.count(".queue li") == 2
    page.press("n", "a slip", Keys.ENTER)
    page.see("#toast", "Labelled 5 results")
    assert page.count(".queue li") == 1
    page.press("u")
    page.click(".queue button", "5 results")
    assert not names_given(stack, sensor)
    page.press("e", "n", "gas meter", Keys.ENTER)
    page.see("#toast", "Labelled 4 results")
    assert names_given(stack, sensor) == ["gas meter"] * 4

    page.click("#toast a", "Go to refit")
    page.click("button", "Refit now")
    page.see(".facts .tag", "gas meter")
    page.see(".verdict:has(summary .good) td", "Recall: gas meter")
    with training(stack.config) as train:
        stored = train.ListModels(pb.ListModelsRequest()).models
    (taught,) = (one.id for one in stored if one.is_live and "gas meter" in one.taught)
    assert not wait_for_swap(stack.config, taught)

    page.open(address(stack, "live", sensor=sensor))
    page.see("tbody tr", sensor)
    assert not page.count("main", "gas meter")
    page.click("h2", "Map")  # off the list, which holds still under the pointer
    send(stack, sensor, METER, [99])
    page.see("tbody tr", "gas meter")
    page.see(".legend", "gas meter")

    page.click("nav a", "Models")
    page.click("button", "Roll back")
    page.see("#toast", f"{model.id} is live")


def test_a_sensors_name_stays_text_from_the_list_to_the_downloads(page, stack):
    sensor = f"=1+1 <b>{new_name()}</b> & #?\"'"
    send(stack, sensor, TYRE, [0])
    page.open(address(stack, "sensors"))
    page.click("td a", sensor)
    page.see("tbody td", sensor)
    with page.download("Export CSV", "*.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["source"] for row in csv.DictReader(file)] == [f"'{sensor}"]
    page.click("tbody a")
    page.see(".facts a", sensor)
    wait_until(lambda: page.count("figure .main-svg .cartesianlayer") == 5)
    assert not page.count("b")
    assert open_recording(page.download("Download SigMF", "*.sigmf")).sample_count > 1000


def test_a_recording_is_classified_once_its_rate_is_given(page, stack, tmp_path):
    path = tmp_path / "capture.cu8"
    path.write_bytes(TYRE.samples(0))
    page.open(address(stack, "classify"))
    page.type("[type=file]", str(path))
    page.see(".failed", "give --rate")
    page.type("[name=center]", "868M")
    page.type("[name=rate]", "250k" + Keys.ENTER)
    page.see("tbody tr", "868.04")
    page.see("tbody tr", "SK")  # 2FSK, or GMSK
    wait_until(lambda: page.driver.execute_script(IS_ON_THE_MAP))

    def scale():
        return [mark.text for mark in page.driver.find_elements("css selector", ".scale.across")]

    whole, plot = scale(), page.driver.find_element("css selector", ".map .plot")
    assert "868 MHz" in whole
    page.driver.execute_script("arguments[0].scrollIntoView()", plot)
    ActionChains(page.driver).drag_and_drop_by_offset(plot, 90, 0).perform()
    assert {text[:5] for text in scale()} <= {"868.0", "868 M"}
    ActionChains(page.driver).double_click(plot).perform()
    assert scale() == whole


def test_with_tokens_a_reader_looks_and_only_an_operator_changes(page, stack, tmp_path):
    (secrets := Secrets(tmp_path / "secrets")).make()
    for name in "train", "console":
        stack.stop(name)

    def undo_as_the_user():
        return page.driver.execute_script(
            "return import('./api.js').then((api) => api.training('Undo', {change_id: 'none'}))"
            ".catch((error) => error.status)"
        )

    with (
        by_hand(stack, "train", secrets_dir=secrets.folder),
        by_hand(stack, "console", secrets_dir=secrets.folder),
    ):
        wait_until(lambda: not stack.problem("train") and not stack.problem("console"))
        page.open(address(stack, "models").replace("http:", "https:"))
        page.type("[type=password]", "not-a-token" + Keys.ENTER)
        page.see(".refusal")
        page.type("[type=password]", secrets.services_token.read_text().strip() + Keys.ENTER)
        page.see("#user", "read only")
        page.see("button:disabled", "Roll back")
        assert undo_as_the_user() == 403

        page.click("button", "Sign out")
        page.type("[type=password]", load_config(secrets.operator_config).token + Keys.ENTER)
        page.see("button:enabled", "Roll back")
        assert undo_as_the_user() == 404
