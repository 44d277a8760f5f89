package deploy

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weirmq/weirmq/broker"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

const (
	alertRules = "monitoring/alerts.yml"
	alertCases = "monitoring/alerts_test.yml"
)

// ruleTests is a file for promtool test rules.
type ruleTests struct {
	RuleFiles []string   `yaml:"rule_files"`
	Tests     []ruleTest `yaml:"tests"`
}

type ruleTest struct {
	Interval string        `yaml:"interval"`
	Input    []inputSeries `yaml:"input_series"`
	Queries  []queryTest   `yaml:"promql_expr_test"`
}

type inputSeries struct{ Series, Values string }

type queryTest struct {
	Expr string
	At   string   `yaml:"eval_time"`
	Want []sample `yaml:"exp_samples"`
}

type sample struct {
	Labels string
	Value  float64
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	rig.Require(t, rig.Find("promtool", "apt-get install --no-install-recommends prometheus"))
	if out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "check", "config", "--syntax-only", "monitoring/prometheus.yml")
	promtool(t, "test", "rules", alertCases)
}

func TestEveryAlertHasACaseAndARemedy(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Annotations struct{ Runbook string }
			}
		}
	}
	must(t, yaml.Unmarshal([]byte(readFile(t, alertRules)), &file))
	cases := readFile(t, alertCases)
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if !strings.Contains(cases, `alertname="`+rule.Alert+`"`) {
				t.Errorf("%s fires in no case", rule.Alert)
			}
			page, anchor, _ := strings.Cut(rule.Annotations.Runbook, "#")
			if !slices.ContainsFunc(strings.Split(readFile(t, "../../"+page), "\n### "), func(section string) bool {
				heading, text, _ := strings.Cut(section, "\n")
				return strings.EqualFold(strings.ReplaceAll(heading, " ", "-"), anchor) && strings.Contains(text, "| `"+rule.Alert+"` |")
			}) {
				t.Errorf("%s has no row for %s", rule.Annotations.Runbook, rule.Alert)
			}
		}
	}
}

func TestMonitoringFitsTheMetrics(t *testing.T) {
	scraped := scrapeHealthyBroker(t)

	t.Run("the alerts' cases have series that exist", func(t *testing.T) {
		exists := map[string]bool{"up instance job": true}
		for _, s := range scraped {
			exists[shapeOf(s.Series)] = true
		}
		var cases ruleTests
		must(t, yaml.Unmarshal([]byte(readFile(t, alertCases)), &cases))
		for _, c := range cases.Tests {
			for _, s := range c.Input {
				if !exists[shapeOf(s.Series)] {
					t.Errorf("/metrics has nothing like %s", s.Series)
				}
			}
		}
	})
	t.Run("a healthy broker fires no alert", func(t *testing.T) {
		evaluate(t, scraped, queryTest{Expr: "ALERTS"})
	})
	t.Run("every query of the dashboard finds something", func(t *testing.T) {
		var queries []queryTest
		for _, expr := range dashboardQueries(t) {
			queries = append(queries, queryTest{Expr: "count(" + expr + ") > bool 0", Want: []sample{{"{}", 1}}})
		}
		evaluate(t, scraped, queries...)
	})
}

var labelName = regexp.MustCompile(`(\w+)="`)

// shapeOf returns a series' name and those of its labels.
func shapeOf(series string) string {
	var labels []string
	for _, match := range labelName.FindAllStringSubmatch(series, -1) {
		labels = append(labels, match[1])
	}
	slices.Sort(labels)
	name, _, _ := strings.Cut(series, "{")
	return name + " " + strings.Join(labels, " ")
}

// dashboardQueries returns each query as Grafana would send it, narrowed to the results that have its legend's labels.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	must(t, json.Unmarshal([]byte(readFile(t, "monitoring/dashboard.json")), &dashboard))
	variables, legendLabel := strings.NewReplacer("$job", "weirmq", "$__rate_interval", "5m"), regexp.MustCompile(`{{(\w+)}}`)
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("%q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			expr := variables.Replace(target.Expr)
			for _, label := range legendLabel.FindAllStringSubmatch(target.LegendFormat, -1) {
				expr = fmt.Sprintf("(%s) unless on (%s) vector(0)", expr, label[1])
			}
			queries = append(queries, expr)
		}
	}
	return queries
}

// evaluate has promtool check queries, with the alert rules loaded, after ten minutes of some series.
func evaluate(t *testing.T, input []inputSeries, queries ...queryTest) {
	for i := range queries {
		queries[i].At = "10m"
	}
	rules, err := filepath.Abs(alertRules)
	must(t, err)
	text, err := yaml.Marshal(ruleTests{[]string{rules}, []ruleTest{{"1m", input, queries}}})
	must(t, err)
	path := filepath.Join(t.TempDir(), "test.yml")
	must(t, os.WriteFile(path, text, 0o600))
	promtool(t, "test", "rules", path)
}

// scrapeHealthyBroker returns what Prometheus would store, if nothing changed, of a broker that has every kind of series.
func scrapeHealthyBroker(t *testing.T) []inputSeries {
	b, err := broker.Start(t.Context(), broker.Options{
		StoreURL: "mem://", FreePorts: true, History: time.Hour, Users: []string{"app:secret"}, Logger: slog.New(slog.DiscardHandler),
		TLSCert: writeCertificate(t), STOMP: "tcp://127.0.0.1:0", HTTP: "tcp://127.0.0.1:0",
	})
	must(t, err)
	defer b.Close()
	conn := dial(t, b.STOMPAddr(), "client-id:billing")
	defer conn.Close()
	must(t, conn.Call(nil, "SUBSCRIBE", "id:0", "destination:/topic/events", "activemq.subscriptionName:all"))
	send(t, conn, "waits")

	response, err := http.Get("http://app:secret@" + b.HTTPAddr() + "/metrics")
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	const target = `job="weirmq",instance="a"`
	scraped := []inputSeries{{"up{" + target + "}", "1x10"}}
	for _, line := range regexp.MustCompile(`(?m)^(weirmq_\w+)(?:{(.*)})? (\S+)$`).FindAllStringSubmatch(string(page), -1) {
		scraped = append(scraped, inputSeries{fmt.Sprintf("%s{%s,%s}", line[1], target, line[2]), strings.Repeat(line[3]+" ", 10) + line[3]})
	}
	return scraped
}

func writeCertificate(t *testing.T) string {
	public, key, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().AddDate(1, 0, 0)}
	der, signErr := x509.CreateCertificate(rand.Reader, template, template, public, key)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, errors.Join(keyErr, signErr, err))
	path := filepath.Join(t.TempDir(), "tls.pem")
	must(t, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...), 0o600))
	return path
}
