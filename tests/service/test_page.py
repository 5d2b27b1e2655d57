"""The page, in Chromium. Its figures are held to the library's own."""

import json
import re
import shlex
import shutil
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from support.designs import needs_yowasp
from support.javascript import PACKAGE, needs_client
from support.servers import serving

import lathe
from lathe.compiler.frontends import dump_graph
from lathe.optimizer.quantities import format_bytes, format_seconds
from lathe.parameter_files import load_parameter_set

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect

PATIENCE_MS = 120_000
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
TOKEN = "a-token-for-the-page-test"
POINTS = [
    {"pattern": pattern, "precision": bits, "cost": slower * 2**bits / 1e3, "cost_model": "time", "winner": slower == 1}
    for slower, pattern in enumerate(("ks-pbs", "wop"), 1)
    for bits in range(1, 13)
]
MARKUP = "<img src=x onerror=alert(1)>"
FULL_ADDER = (
    ".model adder\n.inputs a b c\n.outputs s\n.names a b c s\n100 1\n010 1\n001 1\n111 1\n"
    ".outputs carry\n.names a b c carry\n11- 1\n1-1 1\n-11 1\n.end\n"
)
LATCH = "INPUT(a)\nOUTPUT(q)\nq = DFF(d)\nd = NOR(a, q)\n"
UNDEFINED = "module m(input a, b, output y);\n  assign y = a ? b : 1'bx;\nendmodule\n"


@lathe.function(x=lathe.Int(-8, 7))
def relu(x):
    return lathe.assume(x, -7, 7) * (x > 0)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        pytest.skip("there is no Chromium on PATH; on Debian, `apt-get install chromium`")
    expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=found)


@contextmanager
def opened(browser, server, query="", curves=False, **device):
    """Fails if the page throws, breaks its policy, or asks another host. Curves are slow, so most tests get POINTS."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **device) as context:
        page, faults, asked = context.new_page(), [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: asked.append(request.url))
        if not curves:
            page.route("**/v1/curves?*", lambda route: route.fulfill(json=POINTS))
        page.goto(f"{server.url}/{query}")
        yield page
        assert faults == []
        assert all(url.startswith(f"{server.url}/") and TOKEN not in url for url in asked)


def expect_set(page, *lookup, **settings):
    found = lathe.optimize(*lookup, **settings)
    expect(page.locator("#answer .headline")).to_have_text(
        re.compile(f"^{format_seconds(found.cost)}.* {found.pattern}$")
    )
    return found


def copied(page):
    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def test_it_shows_the_optimum_its_noise_and_the_curves_at_any_width(browser, server):
    with opened(browser, server, curves=True, **PHONE) as page:
        found = expect_set(page, 4, 5)
        expect(page.locator("#answer")).to_contain_text(f"n = {found.parameters.lwe_dimension},")
        expect(page.locator("#answer")).to_contain_text(format_bytes(found.evaluation_key_bytes))
        expect(page.locator(".shares dd").first).to_have_text(f"{max(found.noise_shares.values()):.1%}")
        expect(page.locator(".winner")).to_have_count(12)
        expect(page.locator(".ranking li").first).to_have_text(f"{found.pattern} {format_seconds(found.cost)}")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        page.locator(".column").nth(8).tap()
        expect_set(page, 9, 5)
        page.get_by_role("button", name=re.compile("^tree ")).tap()
        expect_set(page, 9, 5, pattern="tree")
        assert page.url == f"{server.url}/?precision=9&pattern=tree"
        page.set_viewport_size({"width": 1280, "height": 800})
        expect(page.locator(".plot svg")).to_have_attribute("width", re.compile("^[5-9]..$"))


def test_the_keyboard_sets_a_state_that_the_url_keeps(browser, server):
    with opened(browser, server) as page:
        page.get_by_role("link", name="API").focus()
        for text in ("3", "2.5", "100", "1e-12"):
            page.keyboard.press("Tab")
            page.keyboard.type(text)
        page.keyboard.press("Enter")
        expect_set(page, 3, 2.5, security=100, p_fail=1e-12)
        assert page.url == f"{server.url}/?precision=3&norm=2.5&security=100&p_fail=1e-12"
        page.reload()
        expect_set(page, 3, 2.5, security=100, p_fail=1e-12)
        page.get_by_label("Precision", exact=True).press("ArrowUp")
        expect_set(page, 4, 2.5, security=100, p_fail=1e-12)
        page.go_back()
        expect_set(page, 3, 2.5, security=100, p_fail=1e-12)


def test_what_is_copied_works(browser, server, tmp_path):
    with opened(browser, server, "?precision=3&p_fail=2^-64") as page:
        expected = lathe.optimize(3, 5, p_fail="2^-64").model_dump(mode="json")
        assert json.loads(copied(page)) == expected
        page.get_by_label("JSON").press("ArrowRight")
        expect(page.locator("pre")).to_contain_text("pub const")
        (tmp_path / "set.rs").write_text(copied(page))
        exported = load_parameter_set(str(tmp_path / "set.rs")).parameters
        assert exported.lwe_dimension == lathe.optimize(3, 5, p_fail="2^-64", target="tfhe-rs").parameters.lwe_dimension
        page.get_by_label("tfhe-rs", exact=True).press("ArrowRight")
        expect(page.locator("pre")).to_contain_text("curl")
        _, url, *_, body = shlex.split(copied(page))
        assert (url, server.http.post("/v1/optimize", content=body).json()) == (f"{server.url}/v1/optimize", expected)


def test_a_bad_value_is_named_as_text_and_leaves_no_old_answer(browser, server):
    with opened(browser, server, "?copy=curl") as page:
        expect_set(page, 4, 5)
        field, text = page.get_by_label("Failure probability"), f"{MARKUP}'; echo '"
        field.fill(text)
        expect(page.locator("#answer .problem")).to_contain_text(f'{text}" is not a probability')
        expect(field).to_have_attribute("aria-invalid", "true")
        expect(page.locator("#answer .headline, main img")).to_have_count(0)
        assert json.loads(shlex.split(copied(page))[-1])["p_fail"] == text
        page.goto(f"{server.url}/?pattern=magic")
        expect(page.locator("#answer .problem")).to_contain_text("magic")
        page.get_by_label("Pattern").select_option("wop")
        expect_set(page, 4, 5, pattern="wop")


def test_a_slow_answer_never_replaces_a_newer_one(browser, server):
    with opened(browser, server) as page:
        expect_set(page, 4, 5)
        held = []
        page.route(
            "**/v1/optimize",
            lambda route: held.append(route) if '"precision":2' in route.request.post_data else route.continue_(),
        )
        with page.expect_request("**/v1/optimize"):
            page.get_by_label("Precision", exact=True).fill("2")
        page.get_by_label("Precision", exact=True).fill("5")
        expect_set(page, 5, 5)
        for route in held:
            route.fulfill(json=lathe.optimize(2, 5).model_dump(mode="json"))
        assert json.loads(copied(page))["precision"] == 5
        expect_set(page, 5, 5)


def drop(page, name, content):
    script = (
        "([name, text]) => { const data = new DataTransfer(); data.items.add(new File([text], name)); return data }"
    )
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(script, [name, content])})


def test_a_dropped_or_chosen_file_gets_its_report(browser, server):
    with opened(browser, server, "?p_fail=2^-40") as page:
        section = page.locator("#program")
        drop(page, f"{MARKUP}.json", "\ufeff" + dump_graph(relu.graph))
        seconds = format_seconds(lathe.compile(relu, p_fail="2^-40").report.predicted_seconds)
        expect(section).to_contain_text(f"{seconds} for one run of {MARKUP}.json")
        expect(section).to_contain_text(
            re.compile(f"Ranges that are assumed, not proven{Path(__file__).name}:\\d+-7..7")
        )
        with page.expect_file_chooser() as chooser:
            page.get_by_label("choose a file").press("Enter")
        chooser.value.set_files({"name": "adder.blif", "mimeType": "text/plain", "buffer": FULL_ADDER.encode()})
        expect(section).to_contain_text("for one run of adder.blif")
        drop(page, "broken.json", '{"format": "lathe-graph",}')
        expect(section.get_by_role("alert")).to_contain_text(re.compile("^broken.json: .*comma"))
        drop(page, "score.py", "import lathe")
        expect(section.get_by_role("alert")).to_contain_text("lathe trace score.py")
        page.route("**/v1/compile?*", lambda route: None)
        drop(page, "slow.json", "{}")
        page.get_by_role("button", name="Stop").click()
        expect(section.get_by_role("alert")).to_contain_text("slow.json was not compiled")


def test_a_graph_of_lookups_gets_its_sets_its_front_and_an_export(browser, server):
    with opened(browser, server, "?target=tfhe-rs&max_keys=2") as page:
        section, graph = page.locator("#lookups"), json.loads(page.locator("#lookups-text").input_value())
        found = lathe.optimize(graph=graph, target="tfhe-rs", max_keys=2)
        page.get_by_role("button", name="Find its sets").click()
        expect(section.locator(".headline")).to_contain_text(format_seconds(found.cost))
        expect(section.locator(".content")).to_contain_text("hiddenfeatures, sign")
        expect(section.locator(".front .winner")).to_have_count(len(found.front))
        expect(section.locator("pre")).to_have_text(lathe.export(found).rust)
        drop(page, "loop.json", json.dumps({"lookups": {MARKUP: {"precision": 2, "reads": {MARKUP: 1}}}}))
        expect(section.get_by_role("alert")).to_contain_text(f"cycle, {MARKUP} → {MARKUP}")


def test_a_bgv_program_gets_the_report_of_its_own_scheme(browser, server):
    @lathe.function(x=lathe.Int(-500, 500, shape=4096))
    def variance(x):
        return len(x) * (x**2).sum() - x.sum() ** 2

    report = lathe.compile(variance).report
    with opened(browser, server) as page:
        drop(page, "variance.json", dump_graph(variance.graph))
        section = page.locator("#program")
        expect(section.locator(".headline")).to_have_text(
            f"{format_seconds(report.predicted_seconds)} for one run of variance.json, predicted on one thread BGV"
        )
        rows = dict(zip(*(section.locator(tag).all_text_contents() for tag in ("dt", "dd")), strict=True))
        assert (rows["Products"], rows["Rotations"]) == (str(report.products), str(report.rotations))
        assert rows["Keys on disk"] == format_bytes(report.stored_key_bytes)
        assert max(report.parameters.primes) > 2**53
        assert rows["Primes"] == ", ".join(map(str, report.parameters.primes))
        assert not re.search("undefined|NaN|null", section.text_content())


def test_integers_stay_exact_in_what_is_shown_and_sent(browser, server):
    @lathe.function(x=lathe.Int(0, 2**60 + 9, secret=False), y=lathe.Int(0, 1))
    def wide(x, y):
        return lathe.assume(x, 2**53 + 1, 2**60 + 1) % 2 + y

    with opened(browser, server, f"?copy=curl&precision={2**53 + 1}") as page:
        expect(page.locator("#answer .problem")).to_contain_text(f"{2**53 + 1}")
        assert json.loads(shlex.split(copied(page))[-1])["precision"] == 2**53 + 1
        drop(page, "wide.json", dump_graph(wide.graph))
        expect(page.locator("#program")).to_contain_text(f"{2**53 + 1}..{2**60 + 1}")
        awkward = {"#": [-(2**53) - 1, 2**53 - 1, 10**40, 1.5e300], "text": f'\\" {2**70} {{"#":"{2**70}"}}'}
        script = "(text) => import('./page/json.js').then((json) => json.stringify(json.parse(text), 2))"
        assert json.loads(page.evaluate(script, json.dumps(awkward))) == awkward


def test_warnings_stand_above_the_figures(browser, server):
    rated = int(10 * lathe.optimize(4, 5, target="paper").security_bits) / 10
    with opened(browser, server, "?target=paper") as page:
        for section in ("answer", "snippet"):
            expect(page.locator(f"#{section} .content > :first-child")).to_have_text(
                f"Warning: the target paper is for comparison only: by current estimates this set has {rated} bits of "
                "security"
            )
        expect(page.locator("#answer .figures dd").first).to_have_text(f"{rated} bits")
        assert "safe" not in page.locator("body").inner_text()


@needs_yowasp
def test_a_netlists_warnings_and_errors_name_the_users_file(browser, server):
    with opened(browser, server) as page:
        drop(page, "mine.v", UNDEFINED)
        expect(page.locator("#program .warning").last).to_contain_text("Warning: mine.v:2: an undefined value")
        drop(page, "two.v", "module a(input x, output y); assign y = x; endmodule module b(output y); endmodule")
        expect(page.locator("#program .problem")).to_have_text(
            "two.v: it has several top modules; choose with “Top module” from a, b"
        )
        expect(page.get_by_label("Top module")).to_be_focused()


@pytest.mark.parametrize("device", [PHONE, {}], ids=["phone", "desktop"])
@pytest.mark.slow
def test_netlist_options_open_when_needed_and_belong_to_one_file(browser, server, device):
    with opened(browser, server, **device) as page:
        section, cycles = page.locator("#program"), page.get_by_label("Clock cycles")
        drop(page, "latch.bench", LATCH)
        expect(section.get_by_role("alert")).to_contain_text(re.compile("^latch.bench:3: .* with “Clock cycles”"))
        expect(section.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
        expect(cycles).to_be_focused()
        page.keyboard.type("2\n")
        expect(section).to_contain_text("for one run of latch.bench")
        expect(section.locator(".figures")).to_be_in_viewport(ratio=0.99)
        drop(page, "latch.bench", LATCH + "OUTPUT(d)\n")
        expect(section).to_contain_text("for one run of latch.bench")
        expect(cycles).to_have_value("2")
        page.evaluate("scrollTo(0, 0)")
        drop(page, "relu.json", dump_graph(relu.graph))
        expect(section.get_by_text("for one run of relu.json")).to_be_in_viewport(ratio=1)
        expect(cycles).to_have_value("")
        assert page.url == f"{server.url}/"


def test_a_graph_is_compiled_whatever_netlist_options_are_set(browser, server):
    with opened(browser, server, "?cycles=3&top=m") as page:
        drop(page, "relu.json", dump_graph(relu.graph))
        expect(page.locator("#program")).to_contain_text("for one run of relu.json")


def test_refusals_use_the_labels_of_the_page(browser, server, work):
    with opened(browser, server, "?precision=10&pattern=ks-pbs&copy=tfhe-rs") as page:
        expect(page.locator("#answer .problem")).to_contain_text(
            re.compile(r"“Failure probability” set to 2\^-\d+ would work; “Precision” set to 9 would work; “Pattern”")
        )
        expect(page.locator("#snippet .problem")).to_contain_text(re.compile("^For tfhe-rs, .*: no parameters"))
        for name, content in (("notes.md", "Some notes"), ("stored.lathe", work.file("program"))):
            page.get_by_label("choose a file").set_input_files(
                {"name": name, "mimeType": "", "buffer": content.encode() if isinstance(content, str) else content}
            )
            expect(page.locator("#program .problem")).to_contain_text(f"{name}: this is no")
            assert not re.search("/v1/|body|filename", page.locator("#program .problem").inner_text())
        page.get_by_label("Failure probability").fill("often")
        expect(page.locator("#answer .problem")).to_contain_text(re.compile("^Failure probability: 'often'"))


def test_the_chart_stays_under_the_finger(browser, server):
    with opened(browser, server, **PHONE) as page:
        expect_set(page, 4, 5)
        plot, columns = page.locator(".plot"), page.locator(".column")
        plot.evaluate("(plot) => scrollBy(0, plot.getBoundingClientRect().top - 250)")
        # The pattern unfolds a field, and has no answer at 12 bits, so the cards above grow and shrink.
        for target in (columns.nth(4), page.get_by_role("button", name="ks-pbs"), columns.nth(11), columns.nth(2)):
            target.tap()
            expect(page.locator("[aria-busy=true]")).to_have_count(0)
            assert plot.bounding_box()["y"] == pytest.approx(250, abs=3)


@pytest.mark.slow
def test_try_it_out_works_as_it_is_filled_in(browser, server):
    with browser.new_page() as page:
        page.set_default_timeout(PATIENCE_MS)
        page.goto(f"{server.url}/docs")
        for operation in ("optimize", "check", "export", "compile", "curves"):
            block = page.locator(f"[id^=operations-][id$=-{operation}]")
            block.locator(".opblock-summary-control").click()
            block.locator(".try-out__btn").click()
            with page.expect_response("**/v1/**") as sent:
                block.locator(".execute").click()
            assert sent.value.status == 200, sent.value.text()
            block.locator(".opblock-summary-control").click()


def test_it_asks_for_a_token_when_the_server_does(browser, tmp_path):
    (tmp_path / "tokens").write_text(TOKEN)
    with serving("--tokens", tmp_path / "tokens") as server, opened(browser, server, "?copy=curl") as page:
        for token, note in (("wrong", "needs one"), (TOKEN, "does not know that token")):
            expect(page.locator("#access")).to_contain_text(note)
            expect(page.get_by_label("Token")).to_be_focused()
            if token == TOKEN:
                expect(page.get_by_label("Token")).to_have_attribute("aria-invalid", "true")
                expect(page.locator("#access .problem")).to_be_in_viewport(ratio=1)
                expect(page.locator("#answer .problem")).to_contain_text("The token was refused")
            page.keyboard.type(f"{token}\n")
        expect_set(page, 4, 5)
        assert "Bearer $LATHE_TOKEN" in copied(page)
        page.reload()
        expect_set(page, 4, 5)
        expect(page.locator("#access")).to_be_hidden()


def step(page, name):
    """Presses a button of the demonstration, and returns what is said beside it."""
    (button := page.locator("#demonstration").get_by_role("button", name=name)).click()
    expect(page.locator("#demonstration")).to_have_attribute("aria-busy", "false")
    return button.locator("+ .outcome").inner_text()


@needs_client
def test_the_demonstration_runs_encrypted_and_sends_no_secret(browser, tmp_path):
    (tokens := tmp_path / "tokens").write_text(TOKEN)
    with serving("--tokens", tokens) as server, opened(browser, server, **PHONE) as page:
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect_set(page, 4, 5)
        sent = []
        page.on("request", lambda request: request.method == "POST" and sent.append(request.url.split("?")[0]))
        assert "of evaluation keys" in step(page, "Make keys")
        page.get_by_label("x", exact=True).fill("[1, 0, 8, 3]")
        assert step(page, "Encrypt") == "input x[2] is 8, outside its range 0..7"
        for x, bias in ([1, 0, 7, 3], 2), ([7, 1, 7, 7], -3):
            page.get_by_label("x", exact=True).fill(str(x))
            page.get_by_label("bias").fill(str(bias))
            expect(page.get_by_role("button", name="Decrypt")).to_be_disabled()
            assert "of ciphertexts" in step(page, "Encrypt")
            assert "of encrypted results" in step(page, "Evaluate")
            assert step(page, "Decrypt").split() == ["out", str(max(x[0] - 2 * x[1] + x[2] + x[3] + bias, 0) >> 1)]
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        # The last two routes refuse a file that holds a secret.
        assert sent == [f"{server.url}/v1/{route}" for route in ("compile", "keys", "jobs", "keys", "jobs")]
        for kind in "jobs", "keys":
            assert server.http.get(f"/v1/{kind}", headers={"Authorization": f"Bearer {TOKEN}"}).json() == []


@needs_client
def test_the_demonstration_follows_the_file_and_the_goal(browser, server):
    with opened(browser, server, "?security=100&p_fail=2^-40") as page:
        page.locator("#file").set_input_files({"name": "adder.blif", "mimeType": "", "buffer": FULL_ADDER.encode()})
        expect(page.locator("#demonstration")).to_contain_text("The program is adder.blif.")
        step(page, "Make keys")
        for name, bit in zip("abc", "101", strict=True):
            page.get_by_label(name, exact=True).fill(bit)
        step(page, "Encrypt")
        step(page, "Evaluate")
        assert step(page, "Decrypt").split() == ["s", "0", "carry", "1"]
        page.get_by_label("Security").fill("128")
        expect(page.locator(".outputs, #inputs input")).to_have_count(0)

        weak = server.http.get("/v1/programs").json()[-1]["id"]
        page.route("**/client", lambda route: route.continue_(url=f"{server.url}/v1/programs/{weak}/client"))
        assert re.match("no keys were made, because .* bits of security, under 128", step(page, "Make keys"))

        graph = dump_graph(relu.graph).encode()
        page.locator("#file").set_input_files({"name": "relu.json", "mimeType": "", "buffer": graph})
        step(page, "Make keys")
        page.get_by_label("x", exact=True).fill("-8")
        assert "assum" in step(page, "Encrypt")


@needs_client
def test_a_page_of_a_listed_origin_runs_a_program_as_a_guest(browser, work, tmp_path):
    run = """async ([url, token, program]) => {
      const { Client, Server } = await import("/index.js");
      const server = new Server(url, { token });
      const client = await Client.load(await server.clientFile(program), { allowInsecure: true });
      const keys = client.keygen();
      const inputs = client.encrypt(keys.secret, { x: [2, 3, 7], bias: 1 });
      const id = await server.uploadKeys(keys.evaluation);
      return client.decrypt(keys.secret, await server.evaluate(program, id, inputs));
    }"""
    (tokens := tmp_path / "tokens").write_text(TOKEN)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=PACKAGE)) as site,
        serving("--tokens", tokens, "--allow-origin", f"http://127.0.0.1:{site.server_port}") as server,
        lathe.Server(server.url, TOKEN) as owner,
        browser.new_page() as page,
    ):
        Thread(target=site.serve_forever, daemon=True).start()
        given = [server.url, owner.guest_token(work.program).token, owner.upload(work.program)]
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        assert page.evaluate(run, given) == {"out": work.expected}
        page.goto(f"http://localhost:{site.server_port}/")
        with pytest.raises(playwright.Error, match="does not allow this page's origin"):
            page.evaluate(run, given)
        site.shutdown()


def test_without_the_client_the_page_says_how_to_build_it(browser, server):
    with opened(browser, server) as page:
        page.route("**/page/client/*", lambda route: route.fulfill(status=404))
        page.reload()
        expect(page.get_by_text("bash backend/wasm/build")).to_be_visible()
        expect(page.get_by_role("button", name="Make keys")).to_be_hidden()
        expect_set(page, 4, 5)
