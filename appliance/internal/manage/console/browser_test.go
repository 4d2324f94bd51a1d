package console

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/appliance/internal/delivery/dispatch"
	"github.com/sluice/sluice/appliance/internal/manage/node"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

const markup = `</pre><img src=x onerror="window.ran=1"><script>window.ran=1</script>`

const badTags = "receive: {from: meter, every: 1h, tags: {temp: {holding: 0}, oil: {holding: 500}, gas: {holding: 900}}}\nsteps: []"

func TestInChromium(t *testing.T) {
	browser := startBrowser(t)
	for _, c := range []struct {
		name, config string
		test         func(*tab)
	}{
		{"a rule is added, checked, edited and removed", anyPort, editRules},
		{"a paused process keeps its messages", anyPort, pauseAndResume},
		{"payloads are text", anyPort, showPayloads},
		{"dead letters are retried and dropped", anyPort, retryDead},
		{"trouble is shown with its cause", anyPort, showTrouble},
		{"a plan is drawn with its costs and changes", anyPort, drawPlans},
		{"a bundle is rolled back", anyPort, rollBack},
		{"every page fits a phone", anyPort, fitPhone},
		{"another site's page cannot steer", anyPort, postAcrossSites},
		{"the token is asked for", withToken, signIn},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(start(t, c.config).openTab(browser)) })
	}
	t.Run("bad tags are counted, and the first is named", func(t *testing.T) {
		r := start(t, "  meter: {url: 'modbus://"+testserver.StartModbus(t, testserver.Libmodbus).Addr+"', timeout: 30s}\n"+anyPort)
		r.must(r.install("1", "", badTags))
		b := r.openTab(browser)
		b.see("td[data-title=Cause] .problem", "Bad tags: 2; oil: exception 2: illegal data address")
		if got := parse(t, b.request("GET", b.URL+"/metrics", "").body)["sluice_connection_bad_tags meter"]; got != 2 {
			t.Errorf("the metric is %v", got)
		}
	})
	t.Run("a cluster's nodes are shown", func(t *testing.T) {
		nodes := startCluster(t)
		b := nodes[0].openTab(browser)
		b.visit("Cluster")
		b.see(".tile", "Nodes up3 of 3")
		b.see("td.name", "gw-1 this one")
		if *pictures != "" {
			b.shoot(*pictures+"/wide-cluster.png", chromedp.CaptureScreenshot())
		}
		values := parse(t, b.request("GET", b.URL+"/metrics", "").body)
		if values["sluice_node_up gw-3"] != 1 || values["sluice_cluster_quorum"] != 1 {
			t.Errorf("the metrics are %v", values)
		}
		nodes[2].stop()
		b.see(".tile", "Nodes up2 of ")
	})
}

func editRules(b *tab) {
	b.visit("Rules")
	b.click("button", "Add a rule")
	b.do(chromedp.KeyEvent("slow <i>crm</i>" + kb.Tab + "0" + kb.Tab + "crn" + kb.Enter))
	b.see(".problem", "The count must be from 1")
	b.see(".problem", `did you mean "crm"`)
	b.fill("input[name=count]", "2")
	b.fill("input[name=service]", "crm")
	b.click("button", "Save")
	b.see(".notice", "Saved the rule slow <i>crm</i>.")
	want := b.rules().Rules[0].Rule
	entered := dispatch.Rule{
		ID: want.ID, Name: "slow <i>crm</i>", Count: 2, Enabled: true, Party: "sales", Service: "crm", Interface: "*", Namespace: "*",
	}
	if want != entered {
		b.Fatalf("the appliance has %+v", want)
	}
	b.see(".guid", want.ID)

	b.fill("input[name=count]", "many"+kb.Enter)
	b.see(".problem", "must be a whole number")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.until("document.activeElement.value === '2'")

	// An edit under way outlasts a refresh, and does not undo someone else's.
	b.fill("input[name=count]", "1")
	_, err := b.node.SetRule(b.Context(), node.RuleEdit{Rule: want.ID, RuleChange: dispatch.RuleChange{Interface: new("orders")}})
	b.must(err)
	b.until("document.querySelector('input[name=interface]').value === 'orders'")
	b.do(chromedp.KeyEvent("5" + kb.Enter))
	b.see(".gauge", "0 of 15")
	want.Count, want.Interface = 15, "orders"
	if b.rules().Rules[0].Rule != want {
		b.Fatalf("the appliance has %+v", b.rules())
	}

	b.click("input[name=enabled]", "")
	b.click("button", "Save")
	testserver.Eventually(b.T, "the rule to be disabled", func() bool { return !b.rules().Rules[0].Enabled })
	b.click("button", "Remove")
	b.click("dialog button", "Remove")
	b.see(".empty", "no rule yet")
}

func pauseAndResume(b *tab) {
	b.click("[aria-label='Pause orders']", "")
	b.see("td .badge", "paused")
	b.feed("orders", order("standard", "Acme"))
	b.click("td[data-title=Backlog] a", "1")
	b.see("h1", "Message monitor")
	b.click("td button", "")
	b.see("dialog pre", order("standard", "Acme"))
	b.do(chromedp.KeyEvent(kb.Escape))
	b.until("!document.querySelector('dialog')")
	b.visit("Queues")
	b.see("td[data-title=Queued]", "1")
	b.visit("Overview")
	b.click("[aria-label='Resume orders']", "")
	b.see(".tile", "1 since the start")
	b.visit("Performance")
	b.see(".tile", "Delivered2")

	b.Close()
	b.see(".banner", "does not answer")
}

func showPayloads(b *tab) {
	for i, c := range []struct{ body, selector, shown string }{
		{markup, "dialog pre", markup},
		{order("return", html.EscapeString(markup)), "dialog dd", "no returns for " + markup},
		{"<a\u202e\x1b[2J", "dialog pre", `<a\u202e\u001b[2J`},
		{"<\xff\x00A", "dialog pre", "0000  3c ff 00 41"},
	} {
		b.feed("orders", c.body)
		b.untilDead(int64(i + 1))
		b.visit("Dead letters")
		b.do(chromedp.Reload())
		b.click(fmt.Sprintf("tbody tr:nth-child(%d) button.id", i+1), "")
		b.see(c.selector, c.shown)
		b.until("!window.ran && !document.querySelector('main img, dialog img, body script')")
		b.click("dialog button", "Close")
	}
	// Even a script of the page itself cannot turn text into markup.
	b.allowErrors.Store(true)
	b.until("(() => { try { document.body.innerHTML = '<b>'; } catch { return true; } })()")
}

func retryDead(b *tab) {
	b.crmRefuses.Store(true)
	for range 3 {
		b.feed("orders", order("standard", "Acme"))
	}
	b.feed("orders", order("return", "Acme"))
	b.untilDead(4)
	b.crmRefuses.Store(false)
	b.do(chromedp.Evaluate[chromedp.Void]("location.hash = '#/dead?fault=rejected'"))
	b.click("td button", "Retry")
	b.until("document.querySelectorAll('tbody tr').length === 2")
	b.click("button", "Retry all")
	b.click("dialog button", "Retry all")
	b.see(".empty", "no dead letter with the fault rejected")
	testserver.Eventually(b.T, "the CRM to have all three", func() bool { return b.status().Receivers[0].Total == 3 })

	b.visit("Dead letters")
	b.click("td button", "Drop")
	b.see("dialog", "for good")
	b.do(chromedp.KeyEvent(kb.Enter)) // which cancels
	b.until("!document.querySelector('dialog')")
	b.untilDead(1)
	b.click("td button", "Drop")
	b.click("dialog button", "Drop")
	b.untilDead(0)
}

func showTrouble(b *tab) {
	b.see("footer .badge", "ready")
	b.erpDown.Store(true)
	b.feed("orders", order("standard", "Acme"))
	b.see("footer .badge", "degraded")
	b.see(".wrongs .warn", "The connection erp is down")
	b.see(".tile", "down: erp")
	b.see("td[data-title=Cause]", "503")
	b.node.ReportDamage("keys.json was damaged" + markup)
	b.see(".wrongs .bad", "Keys.json was damaged"+markup)
	b.visit("Queues")
	b.see(".banner", "Degraded: the connection erp is down")
	b.see(".banner.bad", "Keys.json was damaged"+markup)
	b.erpDown.Store(false)
	b.until("!document.querySelector('.banner.warn')")
}

func drawPlans(b *tab) {
	b.feed("orders", order("standard", "Acme"))
	b.click("td a", "orders")
	b.see(".step.replaced", "$unused")
	b.see(".remarks", "Nothing reads this value")
	b.see(".pill", "when /order/@kind = 'standard' 100%")
	b.until("/^[0-9]/.test(%s.querySelector('.cost').textContent)", finder(".pair > :last-child .step", "translate"))
	b.click("select", "")
	b.do(chromedp.KeyEvent("s" + kb.Enter))
	b.see(".pill.handler", "catch")
	b.see(".pill.end", "on_error")
	b.until(`[...document.querySelectorAll('.flowchart')].every(chart => {
		const boxes = [...chart.querySelectorAll('.step, .pill')].map(e => e.getBBox());
		const apart = (a, b) => a === b || a.x + a.width <= b.x || b.x + b.width <= a.x || a.y + a.height <= b.y || b.y + b.height <= a.y;
		return boxes.every(a => a.x + a.width <= chart.width.baseVal.value && boxes.every(b => apart(a, b)));
	})`)
}

func rollBack(b *tab) {
	b.visit("Bundles")
	b.see(".empty", "No bundle has been pushed")
	b.must(b.install("1.4", markup, "steps: []"))
	if err := b.install("1.5", "", "steps: [{sned: {}}]"); err == nil {
		b.Fatal("a bundle with a fault was taken")
	}
	b.see("dd", markup)
	b.see("td .badge", "refused")
	b.see(".detail", `did you mean "send"`)
	b.click("button", "Roll back to local")
	b.click("dialog button", "Roll back")
	b.see("td .badge", "rolled back")
	if running := b.keeper.History().Running; running.Version != "local" {
		b.Errorf("the device runs %+v", running)
	}
}

func fitPhone(b *tab) {
	b.erpDown.Store(true)
	b.feed("orders", order("standard", "Acme"))
	b.feed("orders", markup)
	b.untilDead(1)
	b.do(chromedp.EmulateViewport(360, 740))
	for _, page := range b.pages() {
		b.visit(page)
		b.until("document.documentElement.scrollWidth <= innerWidth && !document.querySelector('main > .banner.bad')")
	}
}

func postAcrossSites(b *tab) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" enctype="text/plain" action="%s/api/process.pause">
			<input name='{"process":"orders","paused":true,"rest":"' value='"}'><button>Send</button></form>`, b.URL)
	}))
	defer other.Close()
	b.allowErrors.Store(true)
	b.do(chromedp.Navigate(other.URL))
	b.click("button", "Send")
	b.see("pre", "the request comes from another site's page")
	if state := b.status().Processes[0].State; state != "running" {
		b.Errorf("the process is %s", state)
	}
}

func signIn(b *tab) {
	b.fill("input[name=token]", "wrong"+kb.Enter)
	b.see(".banner", "not this appliance’s token")
	b.fill("input[name=token]", token+kb.Enter)
	b.see(".brand", "gw-hamburg-01")
	b.do(chromedp.Reload())
	b.see(".brand", "gw-hamburg-01")
	b.click("button", "Sign out")
	b.until("document.querySelector('input[name=token]') && sessionStorage.length === 0")
}
