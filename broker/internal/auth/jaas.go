package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/textfile"
)

// LoadProperties reads the files of JAAS's properties login module: lines of
// user=password, and of group=user,user. Without a groups file, nobody is in a group.
func LoadProperties(usersFile, groupsFile string) (*Users, error) {
	return load(usersFile, groupsFile, func(u *Users, id Identity, password string) error {
		if strings.HasPrefix(password, "ENC(") {
			return fmt.Errorf("the password of %q is encrypted with Jasypt, which is not supported", id.User)
		}
		u.Add(id.User, password, id.Groups)
		return nil
	})
}

// LoadSubjects reads the files of JAAS's certificate login module: lines of
// user=distinguished name or user=/regular expression/, and of group=user,user.
func LoadSubjects(usersFile, groupsFile string) (*Users, error) {
	return load(usersFile, groupsFile, func(u *Users, id Identity, name string) (err error) {
		s := subject{identity: id}
		if name = strings.TrimSpace(name); len(name) > 2 && name[0] == '/' && name[len(name)-1] == '/' {
			s.pattern, err = regexp.Compile("^(?:" + name[1:len(name)-1] + ")$")
		} else if s.name = normalName(name); s.name == "" {
			err = fmt.Errorf("the subject of %q is not a distinguished name such as CN=app, O=Example", id.User)
		}
		u.subjects = append(u.subjects, s)
		return err
	})
}

func load(usersFile, groupsFile string, add func(*Users, Identity, string) error) (*Users, error) {
	secrets, err := textfile.Properties(usersFile)
	if err != nil {
		return nil, err
	}
	groupsOf := map[string][]string{}
	if groupsFile != "" {
		members, err := textfile.Properties(groupsFile)
		if err != nil {
			return nil, err
		}
		for _, group := range slices.Sorted(maps.Keys(members)) {
			for _, user := range SplitNames(members[group], ",") {
				groupsOf[user] = append(groupsOf[user], group)
			}
		}
	}
	users := &Users{}
	for _, user := range slices.Sorted(maps.Keys(secrets)) {
		// A stray line of text reads as a name without a value, and must not become an account.
		if secrets[user] == "" {
			return nil, fmt.Errorf("%s has a line with nothing after the user's name", usersFile)
		}
		if err := add(users, Identity{user, groupsOf[user]}, secrets[user]); err != nil {
			return nil, fmt.Errorf("%s: %w", usersFile, err)
		}
	}
	return users, nil
}

// A subject is a user known by a certificate's name, or by a pattern of names.
type subject struct {
	name     string
	pattern  *regexp.Regexp
	identity Identity
}

// ByCertificate returns the user to whom a certificate belongs. The caller must have verified it.
func (u *Users) ByCertificate(cert *x509.Certificate) (Identity, bool) {
	if u == nil || cert == nil || len(u.subjects) == 0 {
		return Identity{}, false
	}
	name := subjectName(cert)
	i := slices.IndexFunc(u.subjects, func(s subject) bool { return s.pattern == nil && s.name == name })
	if i < 0 {
		i = slices.IndexFunc(u.subjects, func(s subject) bool { return s.pattern != nil && s.pattern.MatchString(name) })
	}
	if i < 0 || name == "" {
		return Identity{}, false
	}
	return u.subjects[i].identity, true
}

var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SURNAME", "2.5.4.5": "SERIALNUMBER", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST",
	"2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "T", "2.5.4.42": "GIVENNAME",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC", "1.2.840.113549.1.9.1": "EMAILADDRESS",
}

// subjectName spells a certificate's subject as keytool prints it.
func subjectName(cert *x509.Certificate) string {
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(cert.RawSubject, &sequence); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(sequence) {
		for _, attribute := range set {
			key, known := attributeNames[attribute.Type.String()]
			if !known {
				key = "OID." + attribute.Type.String()
			}
			parts = append(parts, namePart(key, fmt.Sprint(attribute.Value)))
		}
	}
	return strings.Join(parts, ", ")
}

// namePart quotes a value that could otherwise pass for several.
func namePart(key, value string) string {
	if strings.ContainsAny(value, `,+="\<>#;`) || value != strings.TrimSpace(value) {
		value = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
	}
	return key + "=" + value
}

var (
	firstPart = regexp.MustCompile(`^\s*([\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|((?:\\.|[^,+\\])*?))\s*(?:[,+]|$)`)
	escape    = regexp.MustCompile(`\\(.)`)
)

// normalName respells a distinguished name as subjectName would, or returns "" if it is none.
func normalName(text string) string {
	var parts []string
	for text != "" {
		match := firstPart.FindStringSubmatch(text)
		if match == nil {
			return ""
		}
		parts = append(parts, namePart(strings.ToUpper(match[1]), escape.ReplaceAllString(match[2]+match[3], "$1")))
		text = text[len(match[0]):]
	}
	return strings.Join(parts, ", ")
}
