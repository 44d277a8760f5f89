package broker

import (
	"strings"
	"testing"
)

func rightsElement(adminGroup string) string {
	return `<plugins><authorizationPlugin><map><authorizationMap><authorizationEntries>
		<authorizationEntry queue=">" read="*" write="*" admin="` + adminGroup + `"/>
		<authorizationEntry topic="ActiveMQ.Advisory.>" read="*" write="*" admin="*"/>
		</authorizationEntries></authorizationMap></map></authorizationPlugin></plugins>`
}

func TestTheStartWarnsIfEverybodyOrNobodyCanPurge(t *testing.T) {
	const everybody, nobody = "every user can purge", "nobody can purge"
	users := []string{"ann:a:ops", "bob:b:apps"}
	for name, tc := range map[string]struct {
		options Options
		want    string
	}{
		"a developer's machine":  {Options{}, ""},
		"an open network":        {Options{HTTP: "0.0.0.0:0"}, everybody},
		"users alone":            {Options{Users: users}, everybody},
		"no API":                 {Options{Users: users, HTTP: "off"}, ""},
		"a group":                {Options{Users: users, AdminGroups: []string{" ops "}}, ""},
		"a misspelt group":       {Options{Users: users, AdminGroups: []string{"opps"}}, nobody},
		"a group without users":  {Options{AdminGroups: []string{"ops"}}, nobody},
		"rights for some":        {Options{Users: users, ConfigFile: configFile(t, rightsElement("ops"))}, ""},
		"rights for every group": {Options{Users: users, ConfigFile: configFile(t, rightsElement("ops,apps"))}, everybody},
	} {
		b, settings, log := plan(t, tc.options)
		b.warnOfAccess(settings)
		if got := log.String(); !strings.Contains(got, tc.want) || tc.want == "" && strings.Contains(got, "can purge") {
			t.Errorf("%s: want %q in:\n%s", name, tc.want, got)
		}
	}
	contains(t, startError(t, Options{AdminGroups: []string{" "}}), "--admin-group is empty")
}

func TestFilesThatTheConfigurationLeadsToAreWatched(t *testing.T) {
	file := configFile(t, "")
	b, log := mustStart(t, Options{ConfigFile: file})
	unproved := connect(t, b)

	writeFile(t, file, `<broker><plugins><jaasAuthenticationPlugin configuration="activemq"/></plugins></broker>`)
	eventually(t, "the reload that lacks the users", func() bool { return strings.Contains(log.String(), "the reload failed") })
	beside := strings.TrimSuffix(file, "activemq.xml")
	writeFile(t, beside+"groups.properties", "")
	writeFile(t, beside+"users.properties", "ann=secret\n")
	contains(t, unproved.next(), "ERROR", "users have changed")
	contains(t, speak(dial(t, b.STOMPAddr())).logIn("ann", "secret"), "CONNECTED")
}
