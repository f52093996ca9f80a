import json

from playwright.sync_api import expect

from tests.support.gateway import SPEC, Gateway, console_url, say
from tests.support.waiting import wait_for


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def visit(page, gateway, path):
    page.goto(f"{gateway.url}/#/{path}")


def hold(page, method):
    """Keeps requests for a method from the server, in the list that it returns."""
    held = []
    page.route(f"**/api/{method}", lambda route: held.append(route))
    return held


def until_held(page, held):
    wait_for(lambda: page.title() and held, "the request")  # Any call lets Playwright catch up.


def test_chat_streams_asks_and_is_there_after_a_reload(page, gateway):
    visit(page, gateway, "chat?agent=support")
    say(page, "Wait chat-may-go-on")
    expect(page.locator(".reply .prose")).to_have_text("One moment,")
    page.reload()
    expect(page.locator(".reply .prose")).to_have_text("One moment,")
    (gateway.folder / "chat-may-go-on").touch()
    expect(page.locator(".reply .prose")).to_have_text("One moment, here it is.")

    say(page, "Cancel my order")
    page.get_by_label("Your answer").fill("The kettle")
    button(page, "Answer and continue").click()
    expect(page.get_by_text("It is cancelled.")).to_be_visible()


def test_messages_queued_behind_an_approval_do_not_use_up_the_connections(page, gateway):
    gateway.run("Refund order A-1002.", session_id="console-queue")
    for number in range(7):
        gateway.start(f"Hello {number}", session_id="console-queue")
    visit(page, gateway, "chat?session=console-queue")
    button(page, "Approve and continue").click()
    expect(page.get_by_text("The last: Hello 6")).to_be_visible()


def test_a_cited_reply_can_be_rated_and_corrected(page, gateway):
    gateway.run("Refund order A-1001.")
    visit(page, gateway, "chat?agent=librarian")
    say(page, "How long do I have to return an item?")
    expect(page.locator(".prose .cite")).to_have_attribute("title", "Returns")
    button(page, "1 Returns").click()
    expect(page.get_by_role("dialog")).to_contain_text("for a full refund")
    page.keyboard.press("Escape")
    button(page, "This helped").click()
    expect(page.get_by_text("Feedback recorded")).to_be_visible()

    button(page, "Correct this").click()
    page.get_by_label("What should it do").fill("Mention the receipt.")
    page.get_by_text("Enforce it with a guard").click()
    page.get_by_label("Tools", exact=True).fill("refund")
    page.get_by_label("Block a call when").fill("args.amount >")
    button(page, "Save correction").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Block a call when").fill("args.amount > 9000")
    button(page, "Try it on past calls").click()
    expect(page.get_by_text("It would have blocked 0 of")).to_be_visible()
    button(page, "Save correction").click()
    expect(page.get_by_text("Correction saved")).to_be_visible()

    (saved,) = [c for c in gateway("knowledge/ListCorrections")["corrections"] if c["guard"]]
    assert (saved["text"], saved["state"]) == ("Mention the receipt.", "active")
    assert saved["scope"]["agent"] == "librarian"
    assert saved["guard"] == {"tools": ["refund"], "condition": "args.amount > 9000"}
    visit(page, gateway, "learning")
    card = page.get_by_role("article").filter(has_text="Mention the receipt.")
    button(card, "Retire").click()
    button(page.get_by_role("dialog"), "Retire").click()
    expect(card).to_have_count(0)


def test_a_mebibyte_of_arguments_is_shown_whole_before_it_can_be_approved(page, gateway):
    run = gateway.run("Import the catalog")
    arguments = run["waiting"][0]["arguments"]
    assert 2**20 - 100 < len(json.dumps(arguments, separators=(",", ":"))) < 2**20 + 4
    held = hold(page, "executor/GetWaitingItem")
    visit(page, gateway, f"runs/{run['run_id']}")
    expect(page.get_by_text("Loading the complete arguments")).to_be_visible()
    until_held(page, held)
    expect(button(page, "Approve and continue")).to_have_count(0)
    held.pop().abort()
    button(page, "Try again").click()
    until_held(page, held)
    expect(button(page, "Approve and continue")).to_have_count(0)

    held.pop().continue_()
    shown = page.locator(".decision pre").text_content()
    assert json.loads(shown) == arguments
    assert "9223372036854775807" in shown
    assert "end\\u202e" in shown
    button(page, "Approve and continue").click()
    expect(page.get_by_text("It is imported.")).to_be_visible()
    (effect,) = gateway.effects(run["run_id"])
    assert (effect["account"], effect["size"]) == (2**63 - 1, len(arguments["rows"]))


def test_an_unknown_call_is_resolved_without_being_sent_again(page, gateway):
    run = gateway.run("Send me a receipt")
    visit(page, gateway, "inbox?kind=reconciliation")
    page.locator(f"a[href*='{run['run_id']}']").click()
    page.once("dialog", lambda warning: warning.dismiss())
    button(page, "Send it again").click()
    page.get_by_label("What you found").fill("It is in the outbox.")
    button(page, "It took effect").click()
    expect(page.get_by_text("Succeeded by dana")).to_be_visible()
    page.get_by_role("link", name="Open run").click()
    expect(page.get_by_text("The receipt is sent.")).to_be_visible()
    assert len(gateway.effects(run["run_id"])) == 1


def test_running_again_is_a_new_run_whose_repeated_write_waits(page, gateway):
    run_id = gateway.run("Refund order A-1001.")["run_id"]
    visit(page, gateway, f"runs/{run_id}")
    button(page, "Run again…").click()
    button(page, "Start a new run").click()
    button(page, "Deny").click()
    expect(page.locator(".timeline .call").last).to_contain_text("Denied")
    assert run_id not in page.url
    assert gateway.effects(page.url.rpartition("/")[2]) == []


def test_uploading_reports_each_file_and_search_finds_the_text(page, gateway):
    visit(page, gateway, "knowledge")
    button(page, "Upload files").click()
    page.get_by_label("Base").fill("manuals")
    files = {"kettle.md": "\ufeff# Kettle\r\n\r\nDescale it monthly.".encode(), "kettle.exe": b"MZ"}
    page.locator("[type=file]").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()]
    )
    button(page, "Upload").click()
    expect(page.get_by_text("1 added, 0 replaced")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("kettle.exe")
    button(page, "Done").click()
    page.get_by_label("Test a search").fill("descaling")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_contain_text("Descale it monthly.")


def test_markup_from_a_model_a_tool_or_a_document_stays_text(page, gateway, site):
    site.asked.clear()
    markup = f"<img src={site.url}/a onerror=alert(1)> ![b]({site.url}/b) [c](javascript:alert(1))"
    run_id = gateway.run(f"Show {markup}", session_id="console-markup")["run_id"]
    document = {"id": markup, "title": markup, "text": f"zebra {markup}"}
    gateway("knowledge/AddDocuments", base="markup", documents=[document])
    places = {
        f"runs/{run_id}": ".call .why",
        "chat?session=console-markup": ".reply .prose",
        "runs?session=console-markup": "tbody",
        "knowledge/markup": "tbody",
        "knowledge/markup?q=zebra": "article p",
    }
    for path, place in places.items():
        visit(page, gateway, path)
        expect(page.locator(place)).to_contain_text(f"<img src={site.url}/a onerror=alert(1)>")
        expect(page.locator("main img, main [href^='javascript']")).to_have_count(0)
    assert site.asked == []


def test_a_workflow_and_a_graph_mark_their_current_step(page, gateway):
    visit(page, gateway, f"runs/{gateway.run('Cracked', 'workflow', 'claim')['run_id']}")
    expect(page.locator(".node")).to_have_count(5)
    expect(page.locator(".node[aria-current]")).to_have_text("settleSuspended")
    button(page, "Approve and continue").click()
    expect(page.locator(".node.good")).to_have_count(5)

    visit(page, gateway, f"runs/{gateway.run('Exports', 'workflow', 'publish')['run_id']}")
    expect(page.locator(".node[aria-current]")).to_contain_text("Suspended")


def test_a_long_run_opens_at_its_end(page, gateway):
    visit(page, gateway, f"runs/{gateway.run('Count 80')['run_id']}")
    expect(page.get_by_text("Counted.")).to_be_visible()
    expect(page.get_by_text("Turn 1", exact=True)).to_have_count(0)
    page.get_by_role("button", name="Show earlier events").click()
    expect(page.locator(".call .status.good")).to_have_count(79)


def test_going_back_restores_filters_tab_and_position(page, gateway):
    for number in range(40):
        gateway.run(f"Hello {number}", name="librarian", session_id="many")
    visit(page, gateway, "runs?session=many")
    page.get_by_role("link", name="Completed").click()
    expect(page.locator(".tabs [aria-current]")).to_have_text("Completed")
    oldest = page.get_by_role("link", name="librarian Hello 0")
    oldest.scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    oldest.click()
    expect(page.get_by_role("heading", name="librarian")).to_be_visible()
    page.go_back()
    expect(page.locator(".tabs [aria-current]")).to_have_text("Completed")
    expect(page.get_by_label("Session")).to_have_value("many")
    assert page.evaluate("scrollY") == position > 0


def test_a_late_response_does_not_replace_what_is_open(page, gateway):
    run_id, held = gateway.run("Hello")["run_id"], hold(page, "executor/GetRun")
    visit(page, gateway, f"runs/{run_id}")
    until_held(page, held)
    page.keyboard.type("gk")
    expect(page.get_by_role("heading", level=1)).to_have_text("Knowledge")
    held.pop().continue_()
    page.keyboard.type("j")
    expect(page.locator("tbody a").first).to_be_focused()
    expect(page.get_by_role("heading", level=1)).to_have_text("Knowledge")


def test_an_unsaved_edit_is_kept_unless_it_is_given_up(page, gateway):
    visit(page, gateway, "learning")
    button(page, "Add a correction").click()
    text = page.get_by_label("What should it do")
    expect(text).to_have_attribute("autocomplete", "off")
    text.fill("Half a thought")
    for leave in (lambda: page.keyboard.press("Escape"), lambda: page.evaluate("history.back()")):
        page.once("dialog", lambda question: question.dismiss())
        with page.expect_event("dialog"):
            leave()
        expect(page).to_have_url(f"{gateway.url}/#/learning")
        expect(text).to_have_value("Half a thought")
    page.once("dialog", lambda question: question.accept())
    page.evaluate("history.back()")
    expect(page.get_by_role("heading", level=1)).to_have_text("Tools")


def test_every_page_fits_a_phone(page, gateway):
    run = gateway.run("Refund order A-1002.", session_id="console-phone")
    page.set_viewport_size({"width": 360, "height": 700})
    titles = {
        "runs": "Runs",
        f"runs/{run['run_id']}": "support",
        f"inbox/{run['waiting'][0]['id']}": "Inbox",
        "chat?session=console-phone": "Chat",
        "knowledge/policies": "policies",
        "tools": "Tools",
        "learning?tab=lessons": "Learning",
        "system": "System",
    }
    for path, title in titles.items():
        visit(page, gateway, path)
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_a_new_server_shows_the_way_and_its_first_token_signs_in(blank_page, shell):
    page, fresh = blank_page, Gateway(console_url(shell.serve(SPEC)), shell.folder)
    page.goto(fresh.url)
    command = page.locator("pre").first.text_content()
    assert shell.start("-c", command, program=["sh"], no_proxy="*").finish().code == 0
    expect(page.get_by_role("link", name="support Hello")).to_be_visible()

    visit(page, fresh, "system?tab=tokens")
    button(page, "Create a token").click()
    page.get_by_label("Name").fill("Mine")
    button(page, "Create").click()
    expect(page.locator("dialog pre")).to_contain_text("owt_")
    button(page, "Done").click()
    expect(page.get_by_role("row").filter(has_text="Mine")).to_contain_text("Active")
    button(page, "Sign out").click()
    page.get_by_label("Token", exact=False).fill("not-the-token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know this token")


def test_markdown_becomes_elements(page, gateway):
    text = (
        "# Plan\n\n3. *one*\n4. `two`\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```\n**raw**\n```\nend"
    )
    gateway.run(text, session_id="console-markdown")
    visit(page, gateway, "chat?session=console-markdown")
    expect(page.locator(".prose ol[start='3'] :is(em, code)")).to_have_text(["one", "two"])
    expect(page.locator(".prose td")).to_have_text(["1", "2"])
    expect(page.locator(".prose pre")).to_have_text("**raw**")


def test_a_run_is_watched_live_and_cancelled(page, gateway):
    visit(page, gateway, f"runs/{gateway.start('Wait for-ever')}")
    expect(page.locator(".timeline .prose")).to_have_text("One moment,")
    button(page, "Cancel run").click()
    button(page.get_by_role("dialog"), "Cancel run").click()
    expect(page.locator(".bar .badge")).to_have_text("Cancelled")
    page.get_by_role("link", name="Events").click()
    page.get_by_text("run_finished").click()
    expect(page.locator("pre")).to_contain_text('"status": "cancelled"')


def test_tools_say_why_they_are_as_they_are(page):
    expect(page.get_by_role("row", name="recall_parcels")).to_contain_text("deprecated")
    page.get_by_label("Filter tools").fill("warehouse")
    page.locator("tbody .row").click()
    expect(page.get_by_role("dialog")).to_contain_text("Its reconciler finds out")


def test_a_lesson_outlasts_the_end_of_a_session(blank_page, stranger):
    page, made = blank_page, stranger("admin/CreateToken", role="operator")
    visit(page, stranger, "learning?tab=lessons")
    page.get_by_label("Token").fill(made["secret"])
    page.keyboard.press("Enter")
    button(page, "Add a lesson").click()
    page.get_by_label("Text").fill("Look at the order first.")
    stranger("admin/RevokeToken", id=made["token"]["id"])
    page.get_by_role("dialog", name="Sign in again").get_by_label("Token").fill(stranger.token)
    page.keyboard.press("Enter")
    button(page, "Save lesson").click()
    button(page, "Edit").click()
    page.get_by_label("Title").fill("Check first")
    button(page, "Save lesson").click()
    expect(page.get_by_role("article")).to_contain_text("Check firstCandidate")
    expect(page.get_by_role("article")).to_contain_text("Look at the order first.")
