package browser

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weirmq/weirmq/objstore/storetest"
	"github.com/weirmq/weirmq/tools/internal/rig"
)

// The scripts share the cluster, each with destinations of its own. This one kills the owner, so it runs alone and last.
const takeover = "takeover"

// instance is what the scripts know of one.
type instance struct {
	HTTP  string `json:"http"`
	STOMP string `json:"stomp"`
	MQTT  string `json:"mqtt"`
	PID   int    `json:"pid"`
}

func TestConsole(t *testing.T) {
	t.Parallel()
	requireChromium(t)
	rig.Require(t, errors.Join(rig.FindActiveMQ(), rig.FindJDK()))
	far := startBroker(t)
	cluster := startCluster(t, far.OpenWireAddr())
	samples := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", rig.JMSClassPath, "console/JmsSamples.java", "tcp://"+cluster[2].OpenWire)
	if output, err := samples.CombinedOutput(); err != nil {
		t.Fatalf("the JMS client: %v\n%s", err, output)
	}

	var instances []instance
	for _, b := range cluster {
		instances = append(instances, instance{b.HTTP, b.STOMP, b.MQTT, b.PID()})
	}
	described, err := json.Marshal(instances)
	rig.Require(t, err)
	run := func(name string) {
		t.Run(name, func(t *testing.T) {
			runScript(t, "console/"+name+".test.js", "BROKER="+cluster[1].HTTP, "CLUSTER="+string(described), "FAR_STOMP="+far.STOMPAddr(), "FAR_HTTP="+far.HTTPAddr())
		})
	}
	var running sync.WaitGroup // they mostly wait for the page's next refresh, so more run at once than there are cores
	for _, script := range scripts(t, "console/*.test.js") {
		if name := strings.TrimSuffix(filepath.Base(script), ".test.js"); name != takeover {
			running.Go(func() { run(name) })
		}
	}
	running.Wait()
	run(takeover)
}

// startCluster starts three instances on MinIO, with a bridge to another broker.
func startCluster(t *testing.T, bridgeTo string) (cluster []*rig.Broker) {
	t.Helper()
	server := storetest.MinIO(t)
	bucket, err := rig.NewBucket(t.Context(), server)
	rig.Require(t, err)
	binary, err := rig.BuildWeirMQ(t.Context(), t.TempDir())
	rig.Require(t, err)
	policy, err := os.ReadFile("console/policy.xml")
	rig.Require(t, err)
	for range 3 {
		b, err := rig.NewWeirMQ(binary, t.TempDir(), rig.Options{
			Store: bucket.MinIO(server.Addr()), Policy: strings.Replace(string(policy), "FAR_BROKER", bridgeTo, 1),
			Flags: []string{"--confirm", "standby", "--history", "1d"},
			Env:   []string{"OTEL_TRACES_SAMPLER=always_on"}, // one script's traffic must not cost another its trace
		})
		rig.Require(t, err)
		rig.Require(t, b.Start(t.Context()))
		t.Cleanup(b.Kill)
		cluster = append(cluster, b)
	}
	return cluster
}
