package broker

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/dispatch"
	"github.com/weirmq/weirmq/segment"
)

func usersElement(name, password string) string {
	return fmt.Sprintf(`<plugins><simpleAuthenticationPlugin><users>
		<authenticationUser username="%s" password="%s" groups="users"/></users></simpleAuthenticationPlugin></plugins>`, name, password)
}

// plan settles the listeners without opening any.
func plan(t *testing.T, o Options) (*Broker, *config.Config, *logBook) {
	t.Helper()
	logged, log := forTest(o)
	b := &Broker{options: o, log: logged.Logger}
	settings, err := o.loadSettings(b.log, &b.files.configuration.Watch)
	if err == nil {
		b.endpoints, err = o.planEndpoints(settings, b.log)
	}
	if err != nil {
		t.Fatal(err)
	}
	return b, settings, log
}

func TestWhereListenersComeFrom(t *testing.T) {
	cert := newIdentity(t, "server").file
	file := configFile(t, `<transportConnectors>
		<transportConnector uri="tcp://0.0.0.0:1000?maximumConnections=7"/>
		<transportConnector uri="ssl://0.0.0.0:61617"/>
		<transportConnector uri="ws://0.0.0.0:1002"/></transportConnectors>`)
	for _, tc := range []struct {
		name      string
		options   Options
		want, log string
	}{
		{"defaults", Options{}, "openwire 127.0.0.1:61616, stomp 127.0.0.1:61613, http 127.0.0.1:8161, peer 127.0.0.1:61617", ""},
		{"off", Options{OpenWire: "off", HTTP: " OFF ", Peer: "off"}, "stomp 127.0.0.1:61613", ""},
		{
			"a certificate", Options{TLSCert: cert, OpenWire: "off", HTTP: "127.0.0.1:1, tcp://127.0.0.1:2"},
			"stomp 127.0.0.1:61613 tls, http 127.0.0.1:1 tls, http 127.0.0.1:2, peer 127.0.0.1:61617", "",
		},
		{
			"the file, which has the peer's usual port", Options{ConfigFile: file, TLSCert: cert, STOMP: "off"},
			"openwire 0.0.0.0:1000 max 7, openwire 0.0.0.0:61617 tls, http 127.0.0.1:8161 tls, ws 0.0.0.0:1002, peer 127.0.0.1:0", "",
		},
		{
			"flags beat the file", Options{ConfigFile: file, OpenWire: "127.0.0.1:3", STOMP: "off", HTTP: "127.0.0.1:4", Peer: "off"},
			"openwire 127.0.0.1:3 max 7, http 127.0.0.1:4", "--openwire replaces a transportConnector",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b, _, log := plan(t, tc.options)
			var got []string
			for _, e := range b.endpoints {
				text := fmt.Sprint(e.Protocol, " ", e.bind)
				if e.tls != nil {
					text += " tls"
				}
				if e.MaxConnections != 0 {
					text += fmt.Sprint(" max ", e.MaxConnections)
				}
				got = append(got, text)
			}
			if strings.Join(got, ", ") != tc.want {
				t.Errorf("%q, want %s", got, tc.want)
			}
			contains(t, log.String(), tc.log)
		})
	}
}

func TestTheNetworkIsNotLetInWithoutAPassword(t *testing.T) {
	guests := configFile(t, `<plugins><simpleAuthenticationPlugin anonymousAccessAllowed="true"/></plugins>`)
	for name, tc := range map[string]struct {
		options Options
		refused bool
	}{
		"STOMP":           {Options{STOMP: "0.0.0.0:0"}, true},
		"OpenWire":        {Options{OpenWire: "127.0.0.1:0,:0"}, true},
		"HTTP":            {Options{HTTP: "[::]:0"}, true},
		"guests":          {Options{STOMP: "0.0.0.0:0", ConfigFile: guests}, true},
		"IPv6 loopback":   {Options{STOMP: "[::1]:0"}, false},
		"peers":           {Options{Peer: "0.0.0.0:0"}, false},
		"a user":          {Options{STOMP: "0.0.0.0:0", Users: []string{"ann:secret"}}, false},
		"allow anonymous": {Options{STOMP: "0.0.0.0:0", AllowAnonymous: true}, false},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.refused {
				contains(t, startError(t, tc.options), "--allow-anonymous")
			} else if b, settings, _ := plan(t, tc.options); b.options.checkExposure(settings, b.endpoints) != nil {
				t.Error(b.options.checkExposure(settings, b.endpoints))
			}
		})
	}
}

func TestAReloadCannotOpenTheBrokerToTheNetwork(t *testing.T) {
	file := configFile(t, usersElement("ann", "secret"))
	b, _, _ := plan(t, Options{STOMP: "0.0.0.0:0", ConfigFile: file})
	writeFile(t, file, "<broker/>")
	contains(t, fmt.Sprint(b.Reload()), "--allow-anonymous")
}

func TestUsersOfAllSourcesAreMerged(t *testing.T) {
	b, log := mustStart(t, Options{
		ConfigFile: configFile(t, usersElement("ann", "secret-a")),
		UsersFile:  writeFile(t, "users.properties", "\uFEFFbob = secret-b\r\n"),
		Users:      []string{"cy:secret-c:admins"},
	})
	for user, password := range map[string]string{"ann": "secret-a", "bob": "secret-b", "cy": "secret-c"} {
		contains(t, speak(dial(t, b.STOMPAddr())).logIn(user, password), "CONNECTED")
	}
	contains(t, speak(dial(t, b.STOMPAddr())).logIn("ann", "secret-b"), "ERROR")
	if strings.Contains(log.String(), "secret") {
		t.Error("the log holds a password")
	}
}

func TestReload(t *testing.T) {
	file := configFile(t, usersElement("ann", "old"))
	b, log := mustStart(t, Options{ConfigFile: file})
	c := speak(dial(t, b.STOMPAddr()))
	contains(t, c.logIn("ann", "old"), "CONNECTED")

	writeFile(t, file, "<broker>"+usersElement("ann", "new")+`<destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
		<compositeQueue name="in"><forwardTo><queue physicalName="out"/></forwardTo></compositeQueue>
		</virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>
		<transportConnectors><transportConnector uri="stomp://127.0.0.1:1"/></transportConnectors></broker>`)
	if err := b.Reload(); err != nil {
		t.Fatal(err)
	}
	contains(t, log.String(), "only at the next start")
	for _, bad := range []string{"<broker>", `<broker deleteAllMessagesOnStartup="true"/>`} {
		if writeFile(t, file, bad); b.Reload() == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
	contains(t, speak(dial(t, b.STOMPAddr())).logIn("ann", "new"), "CONNECTED")
	contains(t, speak(dial(t, b.STOMPAddr())).logIn("ann", "old"), "ERROR")
	contains(t, c.ask("SEND\ndestination:/queue/in\nreceipt:1\n\nrouted"), "RECEIPT")
	contains(t, c.ask("SUBSCRIBE\nid:1\ndestination:/queue/out\n\n"), "routed")
}

func TestARefusalStopsTheStartUnlessItIsWaived(t *testing.T) {
	o := Options{ConfigFile: writeFile(t, "activemq.xml", "\n"+`<broker deleteAllMessagesOnStartup="true"/>`)}
	findings, err := Check(o)
	if err != nil || len(findings) == 0 {
		t.Fatal(findings, err)
	}
	for _, f := range findings {
		if f.Refused() {
			contains(t, startError(t, o), "line 2: refused deleteAllMessagesOnStartup", "--ignore")
			o.Ignore = append(o.Ignore, f.Name)
		}
	}
	_, log := mustStart(t, o)
	contains(t, log.String(), "line 2: ignored deleteAllMessagesOnStartup")
}

// everyOther lets only the messages of even turns through.
type everyOther struct{}

func (everyOther) Choose(_ *segment.Message, turn uint64, matching []dispatch.Subscriber) []dispatch.Subscriber {
	if turn%2 == 1 {
		return nil
	}
	return matching
}

func TestAProgramsOwnDispatchPolicy(t *testing.T) {
	b, _ := mustStart(t, Options{
		ConfigFile: configFile(t, `<destinationPolicy><policyMap><policyEntries><policyEntry topic="news">
			<dispatchPolicy><everyOther/></dispatchPolicy></policyEntry></policyEntries></policyMap></destinationPolicy>`),
		DispatchPolicies: map[string]dispatch.Policy{"everyOther": everyOther{}},
	})
	reader, writer := connect(t, b), connect(t, b)
	contains(t, reader.ask("SUBSCRIBE\nid:1\ndestination:/topic/news\nreceipt:1\n\n"), "RECEIPT")
	for _, body := range []string{"first", "second", "third"} {
		contains(t, writer.ask("SEND\ndestination:/topic/news\nreceipt:1\n\n"+body), "RECEIPT")
	}
	contains(t, reader.next(), "first")
	contains(t, reader.next(), "third")
}

func TestDefaultHostLeavesConnectorsAlone(t *testing.T) {
	filed := config.Connector{Protocol: "openwire", Address: "127.0.0.1:5000"}
	o := Options{DefaultHost: "0.0.0.0"}
	endpoints, err := o.planEndpoints(&config.Config{Connectors: []config.Connector{filed}}, slog.New(slog.DiscardHandler))
	var got []string
	for _, e := range endpoints {
		got = append(got, e.Address)
	}
	if want := "127.0.0.1:5000 0.0.0.0:61613 0.0.0.0:8161 0.0.0.0:61617"; err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %v and %v, want %s", got, err, want)
	}
}
