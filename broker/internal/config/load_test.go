package config

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/weirmq/weirmq/broker/internal/textfile"
)

func TestVerdicts(t *testing.T) {
	users := func(user string) string {
		return plugins("<simpleAuthenticationPlugin><users>" + user + "</users></simpleAuthenticationPlugin>")
	}
	for _, tc := range [][2]string{
		{`<persistenceAdapter><kahaDB directory="${unset}" odd="#{x}"/></persistenceAdapter>`, "ignored persistenceAdapter: everything is stored in the bucket"},
		{connector("tcp://h:1?wireFormat.maxInactivityDuration=60000"), "clients may be silent for up to 1m0s"},
		{connector("tcp://h:1?maxInactivityDuration=0&maxInactivityDurationInitalDelay=5"), "silent clients stay connected"}, //nolint:misspell // ActiveMQ's
		{connector("tcp://h:1?transport.useInactivityMonitor=false"), "silent clients stay connected"},
		{connector("amqp://h:1?wireFormat.idelTimeout=5"), "honoured transportConnector: amqp on h:1"},
		{connector("stomp://h:1?transport.maxFrameSize=99&transport.maxDataLength=9"), "frames up to 99 bytes"},
		{connector("tcp://h:1?socket.tcpNoDelay=true&keepAliveResponseRequired=true&stackSize=1&wireFormat.version=9&wireFormat.connectionAttemptTimeout=1"),
			"ignored socket.tcpNoDelay"},
		{`<transportConnectors><transportConnector name="openwire" updateClusterClients="true"/></transportConnectors>`, "differs updateClusterClients"},
		{`<transportConnectors><transportConnector uri="tcp://h:1" autoStart="false"/></transportConnectors>`, "it is not opened"},
		{connector("udp://0.0.0.0:${unset}"), "differs transportConnector: udp is not supported"},
		{connector("amqp+nio://h:1?transport.transformer=JMS"), "honoured transportConnector: amqp on h:1"},
		{connector("amqp://h:1?transport.transformer=xml"), "so the connector stays closed"},
		{connector("amqp://0.0.0.0:${unset}"), "so the connector stays closed"},
		{connector("tcp://h:1?soTimeout=5"), "ignored soTimeout"},
		{connector("auto+nio://h:1"), "honoured transportConnector: all protocols, told apart, on h:1"},
		{connector("auto://h:1?auto.protocols=STOMP, default"), "honoured transportConnector: openwire,stomp protocols"},
		{connector("ssl://h:1"), "note transportConnectors: a connector uses TLS"},
		{connector("tcp://h:1?maximumConections=5"), "refused maximumConections: unknown in <uri>; did you mean maximumConnections?"},
		{connector("tcp://h:1?needClientAuth=true"), "refused transportConnector: client certificates need a scheme with TLS"},
		{connector("ssl://h:1?transport.enabledProtocols=TLSv1.3"), "refused enabledProtocols"},
		{connector("tcp://user:s3cret@h:1"), "refused uri: must be of the form"},
		{connector("tcp://h"), "refused uri: must be of the form"},
		{connector("stomp+tls://h:1"), "refused uri: must start with a scheme"},
		{connector("tcp://h:#{port}"), "refused uri: a Spring expression"},
		{connector("ssl://h:1") + `<sslContext><sslContext crlPath="a"/></sslContext>`, "refused crlPath"},
		{`<sslContext><sslContext keyStore="${unset}"/></sslContext>`, "ignored sslContext"},
		{`<beans><broker/><import resource="jetty.xml"/></beans>`, "differs import: its console password"},
		{`<beans><broker/><import resource="routes.xml"/></beans>`, "refused import"},
		{`<beans><broker/><camelContext id="camel"/></beans>`, "refused camelContext"},
		{`<beans><broker/><broker id="second"/></beans>`, "refused broker: a file can describe only one"},
		{`<beans><broker/><bean class="a.B"><property name="p" value="${unset}"/></bean></beans>`, "ignored a.B"},
		{`<beans><property-placeholder location="absent.properties"/><broker/></beans>`, "ignored location"},
		{`<beans><property-placeholder><property name="properties"><value>a=1
			b=true</value></property></property-placeholder><broker persistent="${b}"/></beans>`, `honoured broker: persistent="${b}"`},
		{`<broker virtualThreadTaskRunner="true" maxInflatedDataSize="5"/>`, "differs maxInflatedDataSize"},
		{entries(`<policyEntry queue="a" advancedMessageStatisticsEnabled="true" advancedNetworkStatisticsEnabled="true"><messageEvictionStrategy>
			<oldestMessageEvictionStrategy expiryCheckEnabled="false"/></messageEvictionStrategy></policyEntry>`), "ignored expiryCheckEnabled"},
		{`<broker deleteAllMessagesOnStartup="true"/>`, "refused deleteAllMessagesOnStartup"},
		{`<broker deleteAllMessagesOnStartup="false"/>`, `honoured broker: deleteAllMessagesOnStartup="false"`},
		{"<broker\r\n useJmx='a\nb'\r schedulerSuport='true'/>", "line 4: refused schedulerSuport: unknown in <broker>; did you mean schedulerSupport?"},
		{`<broker persistent="maybe"/>`, `refused persistent: "maybe" is not true or false`},
		{`<broker persistent="${SHOP_PASSWORD}"/>`, `refused persistent: "${SHOP_PASSWORD}" is not`},
		{`<broker persistent="“true”"/>`, "refused persistent: \"“true”\" contains a typographic quote"},
		{`<broker persistent="true" PERSISTENT="false"/>`, "refused PERSISTENT: already given on line 1"},
		{`<broker brokerName="${unset}"/>`, "refused brokerName: ${unset} is in neither"},
		{`<broker destinationPolicy="#absent"/>`, "refused destinationPolicy: needs an element"},
		{`<broker useMirroredQueues="true"><destinationInterceptors/></broker>`, "ignored useMirroredQueues"},
		{`<networkConnectors><networkConnector password="s3cret"/></networkConnectors>`, "refused networkConnector"},
		{`<destinations><queue physicalName="a.>"/></destinations>`, "ignored queue: a pattern"},
		{plugins(`<bean class="com.example.Plugin"/>`), "refused com.example.Plugin: a Java class"},
		{plugins(`<redeliveryPlugin/>`), "refused redeliveryPlugin: needs schedulerSupport"},
		{plugins(`<jaasAuthenticationPlugin/>`), "refused jaasAuthenticationPlugin: needs login.config"},
		{plugins(`<authorizationPlugin/>`), "refused authorizationPlugin"},
		{plugins(`<discardingDLQBrokerPlugin dropOnly="a"/>`), "warning dropOnly"},
		{users(`<authenticationUser username="a" password="s3cret"/>`), `honoured authenticationUser: username="a" password=(hidden)`},
		{users(`<authenticationUser username="a" pasword="s3cret"/>`), "refused pasword: unknown in <authenticationUser>; did you mean password?"},
		{users(`<authenticationUser username="a" password="ENC(s3cret)"/>`), "refused password: a value encrypted with Jasypt"},
		{entries(`<policyEntry queue="a" memoryLimit="1.5gb"/>`), `refused memoryLimit: "1.5gb" is not a size`},
		{entries(`<policyEntry queue="a" memoryLimit="9999999999gb"/>`), "refused memoryLimit"},
		{entries(`<policyEntry queue="a" maxPageSize="5"/>`), "ignored maxPageSize"},
		{entries(`<policyEntry queue="a" queuePrefetch="0"/>`), `honoured policyEntry: queue="a" queuePrefetch="0"`},
		{entries(`<policyEntry queue="a*"/>`), "warning queue: * and > are wildcards only as whole words"},
		{entries(`<policyEntry queue="a" gcInactiveDestinations="true"/>`), "warning gcInactiveDestinations"},
		{entries("<policyEntry queue='a,b'/>\n<policyEntry queue='b'/>"), "line 1: warning policyEntry: has no effect on queue://b: the entry on line 2"},
		{entries(`<policyEntry memoryLimit="1"/>`), "refused policyEntry: needs exactly one of"},
		{entries(`<policyEntry queue="a" topic="a"/>`), "refused policyEntry: needs exactly one of"},
		{entries(`<policyEntry queue="a"><pendingQueuePolicy><storeCursor/><vmQueueCursor/></pendingQueuePolicy></policyEntry>`), "refused vmQueueCursor"},
		{entries(`<policyEntry queue="a" sendFailIfNoSpace="false"/>`) + `<systemUsage><systemUsage sendFailIfNoSpace="true"/></systemUsage>`, "differs sendFailIfNoSpace"},
		{virtual(`<compositeQueue name="a"><forwardTo><queue physicalName="a"/></forwardTo></compositeQueue>`), "refused destinationInterceptors: composite destinations forward in a cycle"},
		{virtual(`<compositeQueue name="a"/>`), "warning compositeQueue: it forwards to nothing"},
		{virtual(`<compositeQueue/>`), "refused compositeQueue: needs name"},
		{virtual(`<compositeQueue name="a"><forwardTo><filteredDestination queue="b" selector="x = ‘y’"/></forwardTo></compositeQueue>`), "refused selector"},
	} {
		_, report := judge(t, tc[0], Options{})
		if !strings.Contains(lines(report), tc[1]) || report.Refused() != strings.Contains(tc[1], "refused ") {
			t.Errorf("%s\nwant %s, got\n%s", tc[0], tc[1], lines(report))
		}
	}
}

func TestWaivedSettingsAreLeftOutSafely(t *testing.T) {
	c, report := judge(t, plugins(`<bean class="com.example.Plugin"/><simpleAuthenticationPlugin><users>
		<authenticationUser username="a" password="${unset}"/></users></simpleAuthenticationPlugin>`)+
		virtual(`<compositeQueue name="a"><forwardTo><filteredDestination queue="b" selector="(("/></forwardTo></compositeQueue>`),
		Options{Waive: []string{"Plugin", "PASSWORD", "selector", "camelContext"}})
	_, admitted := c.Users.Authenticate("a", "")
	equal(t, report.Refused(), false, admitted, false, route(c, queue("a"), ""), "[]",
		strings.Count(lines(report), ": waived; "), 3, strings.Contains(lines(report), "note camelContext: waived, but"), true)
}

func TestMalformedFiles(t *testing.T) {
	references := strings.Repeat(`<ref bean="composite"/>`, 500)
	for text, want := range map[string]string{
		"":                                    "no XML element",
		"<beans/>":                            "line 1: expected <broker>",
		"<broker>\n<plugins>\n</broker>":      "line 3: element <plugins> closed by </broker>",
		"<broker>":                            "unexpected EOF",
		"<broker/>\n<broker/>":                "line 2: <broker> follows the end",
		"<broker\nbrokerName=“a”/>":           "line 2: a typographic quote",
		"<broker brokerName=\"a”>\n</broker>": "a typographic quote",
		"<broker\u00a0brokerName='a'/>":       "a no-break space",
		"<broker brokerName='caf\xe9'/>":      "not UTF-8",
		`<broker password="a&s3cret"/>`:       "write & as &amp;",

		`<!DOCTYPE broker [<!ENTITY e SYSTEM "users.properties">]><broker brokerName="&e;"/>`: "are not expanded",

		strings.Repeat("<a>", maxDepth+1):              "XML depth limit",
		"<a>" + strings.Repeat("<a/>", maxNodes):       "XML limit of 100000",
		strings.Repeat(" ", textfile.MaxSize) + "<a/>": "configuration size limit",

		`<beans><compositeQueue id="composite" name="a"><forwardTo>` + strings.Repeat(`<queue physicalName="b"/>`, 500) +
			`</forwardTo></compositeQueue><broker>` + virtual(references) + `</broker></beans>`: "with its references followed",
	} {
		_, _, err := Load(write(t, text), Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func TestSpellingsMeanTheSame(t *testing.T) {
	plain := "<broker>\n" + entries(`<policyEntry queue="café.>" memoryLimit="2mb" inactiveTimeoutBeforeGC="5"/>`) + "\n</broker>"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(`<?xml version="1.0" encoding="UTF-16"?>` + plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustLoad(t, plain).Digest
	for name, text := range map[string]string{
		"mark and CRLF": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":        string(wide),
		"Latin-1":       `<?xml version="1.0" encoding="ISO-8859-1"?>` + strings.ReplaceAll(plain, "é", "\xe9"),
		"case, prefix and spacing": `<b:Beans xmlns:b="b"><amq:BROKER><amq:destinationpolicy><policyMap>
			<PolicyEntry QUEUE=" café.&gt;. " memorylimit="2048 K" inactiveTimoutBeforeGC=" 5"/></policyMap></amq:destinationpolicy></amq:BROKER></b:Beans>`,
		"Spring's long forms": `<beans><broker destinationPolicy="#map"/><policyMap id="map"><property name="policyEntries"><list><ref bean="entry"/></list></property></policyMap>
			<bean id="entry" class="org.apache.activemq.broker.region.policy.PolicyEntry"><property name="queue" value="café.>"/>
			<property name="memoryLimit"><value>${unset:2m}</value></property><inactiveTimeoutBeforeGC>5</inactiveTimeoutBeforeGC></bean></beans>`,
	} {
		c, report, err := Load(write(t, text), Options{LookupEnv: environment})
		if err != nil || report.Refused() || c.Digest != want {
			t.Errorf("%s reads differently: %v\n%s", name, err, lines(report))
		}
	}
}

func TestDigestTellsExamplesApart(t *testing.T) {
	seen := map[string]string{}
	for heading, example := range examples(t) {
		beside := []string{"broker.properties", "broker.name=east", "users.properties", "a=b", "groups.properties", ""}
		digest := mustLoad(t, example, beside...).Digest
		if again := mustLoad(t, example, beside...).Digest; again != digest || seen[digest] != "" {
			t.Errorf("%s: digests %s and %s; the same as that of %q", heading, digest, again, seen[digest])
		}
		seen[digest] = heading
	}
	equal(t, Default().Digest, mustLoad(t, `<broker schedulerSupport="true"/>`).Digest)
}

func TestPlaceholders(t *testing.T) {
	properties := "\ufeffa = one\r\nb: ${a}-two\r\nwhich=a\r\nfrom.env=file\r\nloop=${loop}\r\n"
	for i := range 30 {
		properties += fmt.Sprintf("bomb%d=${bomb%d:}${bomb%[2]d:}\n", i, i+1)
	}
	const classic, sources = "PropertyPlaceholderConfigurer", "PropertySourcesPlaceholderConfigurer"
	for _, tc := range []struct{ configurer, text, want string }{
		{classic, "<${b}>", "<one-two>"},
		{classic, "${${which}}", "one"},
		{classic, "${unset:${a}:x}", "one:x"},
		{classic, "x${unset:}", "x"},
		{classic, "${open", "${open"},
		{classic, "${from.env}", "file"},
		{sources, "${from.env}", "environment"},
		{classic, "${loop}", ""},
		{classic, "${bomb0}", ""},
	} {
		c, report := judge(t, `<beans><bean class="org.springframework.`+tc.configurer+`"><property name="locations">
			<list><value>file:absent.properties</value><value>classpath:/p.properties</value></list></property></bean>
			<broker><brokerName><![CDATA[`+tc.text+`]]></brokerName></broker></beans>`, Options{}, "p.properties", properties)
		if tc.want == "" {
			equal(t, report.Refused(), true, strings.Contains(lines(report), "placeholder limit"), true)
		} else {
			equal(t, c.BrokerName, tc.want, report.Refused(), false)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, example := range examples(f) {
		f.Add(example)
		f.Add("<broker>" + example + "</broker>")
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "location") {
			t.Skip("it could name any file on the machine")
		}
		c, report, err := load([]byte(text), folder, Options{LookupEnv: environment})
		if err != nil {
			return
		}
		for _, finding := range report.Findings {
			if finding.Line < 1 || finding.Verdict != Honoured && finding.Reason == "" {
				t.Errorf("incomplete finding %+v", finding)
			}
		}
		if p := c.PolicyFor(queue("a.b")); p.Dispatch == nil || p.DeadLetters.Target(queue("a.b"), "", "").IsZero() {
			t.Errorf("unusable policy %+v", p)
		}
	})
}
