package interop

import (
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

func TestDuckDBAnswersTheManualsQueries(t *testing.T) {
	t.Parallel()
	rig.Require(t, rig.Find("duckdb", "micromamba install -c conda-forge duckdb-cli"))
	manual, err := os.ReadFile("../../docs/history.md")
	rig.Require(t, err)
	_, section, _ := strings.Cut(string(manual), "\n## DuckDB\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(section, -1)
	answers := []string{
		`^queue://orders\|2\|\[[\d.e-]+, [\d.e-]+, [\d.e-]+\]\n$`,
		`^accepted\|queue://orders\|ann \(.*\ndead-lettered\|queue://orders\|ann \(.*\n$`,
		`^queue://orders\|1\|.+\n$`,
		`^ann\|queue://orders\|6\|63\n$`,
		`^1019\|250.0\n$`,
	}
	if len(blocks) != 1+len(answers) {
		t.Fatalf("the manual has %d blocks, want the view and %d queries", len(blocks), len(answers))
	}
	view := strings.Replace(blocks[0][1], "s3://orders/mq", writeHistory(t), 1)
	for i, answer := range answers {
		query := blocks[1+i][1]
		out, err := exec.CommandContext(t.Context(), "duckdb", "-init", os.DevNull, "-list", "-noheader", "-c",
			"SET autoinstall_known_extensions = false;"+view+query).CombinedOutput()
		if err != nil || !regexp.MustCompile(answer).Match(out) {
			t.Errorf("%s%v\n%swant %s", query, err, out, answer)
		}
	}
}

// writeHistory returns a store in which two orders were consumed, one rejected and three purged.
func writeHistory(t *testing.T) (folder string) {
	folder = t.TempDir()
	b, err := broker.Start(t.Context(), broker.Options{StoreURL: "file://" + folder, History: time.Hour, Users: []string{"ann:ann"},
		FreePorts: true, Logger: slog.New(slog.DiscardHandler)})
	rig.Require(t, err)
	ask := func(method, path, body string) http.Header {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://ann:ann@"+b.HTTPAddr()+"/api/"+path, strings.NewReader(body))
		rig.Require(t, err)
		response, err := http.DefaultClient.Do(request)
		rig.Require(t, err)
		if response.Body.Close(); response.StatusCode/100 != 2 {
			t.Errorf("%s: %s", path, response.Status)
		}
		return response.Header
	}
	for _, order := range [][2]string{{"1015", `{"total":10}`}, {"1016", `{"total":20}`}, {"1017", `{"total":300}`},
		{"1018", `{"total":40}`}, {"1019", `{"total":250}`}, {"1020", "\xff"}} {
		ask(http.MethodPost, "message/orders?orderId="+order[0], order[1])
	}
	for _, verdict := range []string{"ack", "ack", "reject"} {
		ask(http.MethodPost, "v1/leases/"+ask(http.MethodGet, "message/orders?lease=600000", "").Get("Weirmq-Lease")+"/"+verdict, "")
	}
	ask(http.MethodPost, "v1/messages/purge?destination=orders", "")
	rig.Require(t, b.Close())
	return folder
}
