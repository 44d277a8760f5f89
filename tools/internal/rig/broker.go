package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weirmq/internal/stompclient"
	"github.com/weirmq/weirmq/tools/internal/mqttclient"
	"github.com/weirmq/weirmq/tools/internal/port"
	"github.com/weirmq/weirmq/tools/internal/relay"
)

// activeMQHome is where Debian's package puts the broker and the client jars.
const activeMQHome = "/usr/share/activemq"

// JMSClassPath holds the stock JMS client and what it needs.
const JMSClassPath = activeMQHome + "/lib/*"

// Broker is a broker that can be started again, on the same addresses and data.
type Broker struct {
	*Process // the latest one; nil before Start

	STOMP, OpenWire, MQTT string
	AMQP, HTTP, Peer      string        // WeirMQ only
	StartedIn             time.Duration // from the latest start until it was ready

	dir          string
	command, env []string
	extra        []string // flags that came with the latest Install
}

// Options are the settings of a WeirMQ instance.
type Options struct {
	Store  Store
	Policy string   // what goes inside <broker> in activemq.xml
	Flags  []string // more flags for serve, such as --memory or --advertise
	Env    []string
}

// NewWeirMQ prepares an instance that runs in dir. Both paths must be absolute.
func NewWeirMQ(binary, dir string, o Options) (*Broker, error) {
	b := &Broker{dir: dir, env: append(o.Env[:len(o.Env):len(o.Env)], o.Store.Env...)}
	if err := port.Reserve(&b.STOMP, &b.OpenWire, &b.AMQP, &b.MQTT, &b.HTTP, &b.Peer); err != nil {
		return nil, err
	}
	b.env = append(b.env, "WEIRMQ_AMQP="+b.AMQP, "WEIRMQ_MQTT="+b.MQTT) // not flags, which the last release would refuse
	b.command = append([]string{binary, "serve", "--store", o.Store.URL,
		"--stomp", b.STOMP, "--openwire", b.OpenWire, "--http", b.HTTP, "--peer", b.Peer}, o.Flags...)
	if o.Policy == "" {
		return b, nil
	}
	config, err := writeConfig(dir, o.Policy)
	b.command = append(b.command, "--config", config)
	return b, err
}

// NewActiveMQ prepares Debian's ActiveMQ, with KahaDB's defaults and its data in dir.
func NewActiveMQ(dir, policy string) (*Broker, error) { return newActiveMQ(dir, policy, "") }

func newActiveMQ(dir, policy, moreConnectors string) (*Broker, error) {
	b := &Broker{dir: dir}
	if err := errors.Join(FindActiveMQ(), port.Reserve(&b.STOMP, &b.OpenWire)); err != nil {
		return nil, err
	}
	config, err := writeConfig(dir, policy+fmt.Sprintf(`<transportConnectors>
<transportConnector name="openwire" uri="tcp://%s?maximumConnections=20000"/>
<transportConnector name="stomp" uri="stomp://%s?maximumConnections=20000"/>
%s</transportConnectors>`, b.OpenWire, b.STOMP, moreConnectors))
	b.command = []string{"java", "-Xmx1g", "-Dactivemq.home=" + activeMQHome, "-Dactivemq.base=" + dir,
		"-jar", activeMQHome + "/bin/activemq.jar", "start", "xbean:file:" + config}
	return b, err
}

func writeConfig(dir, inside string) (string, error) {
	path := filepath.Join(dir, "activemq.xml")
	return path, os.WriteFile(path, fmt.Appendf(nil, `<beans xmlns="http://www.springframework.org/schema/beans"
  xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
    http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
<broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost" useJmx="false" dataDirectory="data" schedulerSupport="true">
%s
</broker>
</beans>
`, inside), 0o644)
}

// BehindRelay makes the instance advertise a relay, through which the links to it then pass.
func (b *Broker) BehindRelay() (*relay.Relay, error) {
	r, err := relay.Start(b.Peer)
	b.command = append(b.command, "--advertise", r.Addr())
	return r, err
}

// MoveTo makes later processes run in another folder.
func (b *Broker) MoveTo(dir string) { b.dir = dir }

// Install makes later processes run another weirmq binary, with some flags beyond those of the options.
func (b *Broker) Install(binary string, flags ...string) { b.command[0], b.extra = binary, flags }

// Launch starts the process and does not wait for it.
func (b *Broker) Launch() error {
	p, err := Start(b.dir, b.env, slices.Concat(b.command, b.extra)...)
	if err == nil {
		b.Process = p
	}
	return err
}

// Start launches the broker and waits until it is ready.
func (b *Broker) Start(ctx context.Context) error {
	began := time.Now()
	if err := b.Launch(); err != nil {
		return err
	}
	err := b.Await(ctx, b.Ready)
	b.StartedIn = time.Since(began)
	return err
}

// Ready reports whether /readyz passes or, for other brokers, whether a client can log in.
func (b *Broker) Ready(ctx context.Context) bool {
	if b.HTTP != "" {
		_, err := b.get(ctx, "/readyz")
		return err == nil
	}
	var conn io.Closer
	var err error
	if b.MQTT != "" {
		conn, err = mqttclient.Dial(ctx, b.MQTT, mqttclient.Login{ClientID: "ready"})
	} else {
		conn, err = stompclient.Dial(ctx, b.STOMP)
	}
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Metric returns the value of an unlabelled series in WeirMQ's /metrics.
func (b *Broker) Metric(ctx context.Context, name string) (float64, error) {
	page, err := b.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	var value float64
	_, rest, _ := strings.Cut("\n"+page, "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("/metrics has no %s: %w", name, err)
	}
	return value, nil
}

func (b *Broker) get(ctx context.Context, path string) (string, error) {
	return b.request(ctx, http.MethodGet, path)
}

// Ask makes a request of WeirMQ's /api/v1, and reads the last line of the answer into a value.
func (b *Broker) Ask(ctx context.Context, method, path string, into any) error {
	answer, err := b.request(ctx, method, "/api/v1/"+path)
	if err != nil {
		return err
	}
	answer = strings.TrimSpace(answer)
	return json.Unmarshal([]byte(answer[strings.LastIndexByte(answer, '\n')+1:]), into)
}

func (b *Broker) request(ctx context.Context, method, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+b.HTTP+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s %s: %s %.300s", method, path, response.Status, body)
	}
	return string(body), err
}
