package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/textfile"
	"github.com/weirmq/weirmq/segment"
)

func (r *reader) simpleAuthentication(n *node) {
	users, lines := &auth.Users{}, map[string]int{}
	anonymous, anonymousUser, anonymousGroup := false, "anonymous", "anonymous"
	user := rules{"authenticationUser": func(n *node) {
		var name, password string
		var groups []string
		r.read(n, rules{"username": r.text(&name), "password": r.password(&password), "groups": r.groups(&groups)})
		if !r.require(n, "username", "password") {
			return
		}
		if name == "" {
			r.refuse(n, "the username is empty")
			return
		}
		if password == "" {
			r.warn(n, "the password is empty")
		}
		if line, twice := lines[name]; twice {
			r.warn(n, "replaces the user of the same name on line %d", line)
		}
		lines[name] = n.line
		users.Add(name, password, groups)
		r.honour(n)
	}}
	r.element(rules{
		"users":                  r.many(user),
		"anonymousAccessAllowed": r.flag(&anonymous),
		"anonymousUser":          r.text(&anonymousUser),
		"anonymousGroup":         r.text(&anonymousGroup),

		"userPasswords userGroups": r.refused("list the users as <authenticationUser> in <users>"),
	}.with(user))(n)
	if anonymous {
		users.AllowAnonymous(auth.Identity{User: anonymousUser, Groups: []string{anonymousGroup}})
	}
	r.config.Users = r.config.Users.Merge(users)
}

func (r *reader) authorization(n *node) {
	if r.config.Rights != nil {
		r.refuse(n, "there can be only one")
		return
	}
	rights := &auth.Rights{}
	groupClass := r.only("org.apache.activemq.jaas.GroupPrincipal", r.refused("rights can be given only to groups"))
	// grant reads an entry that is for the destinations it names or, if there are kinds, for all of those.
	grant := func(n *node, kinds ...segment.Kind) {
		var groups [auth.Admin + 1][]string
		patterns := r.entry(n, len(kinds) > 0, rules{
			"read": r.groups(&groups[auth.Read]), "write": r.groups(&groups[auth.Write]), "admin": r.groups(&groups[auth.Admin]),
			"groupClass":                   groupClass,
			"readACLs writeACLs adminACLs": r.refused("name the groups in read, write and admin"),
		})
		if len(kinds) > 0 {
			patterns = nil
		}
		for _, kind := range kinds {
			patterns = append(patterns, segment.Destination{Kind: kind, Name: ">"})
		}
		for _, pattern := range patterns {
			if pattern.Kind.IsTemporary() && !n.is("tempDestinationAuthorizationEntry") {
				r.ignore(n, "only tempDestinationAuthorizationEntry governs temporary destinations")
				continue
			}
			for right, names := range groups {
				rights.Grant(auth.Right(right), pattern, names...)
			}
		}
		r.honour(n)
	}
	entries := r.entryMap("authorizationEntries", "authorizationEntry", func(n *node, isDefault bool) {
		if isDefault {
			grant(n, segment.Queue, segment.Topic)
		} else {
			grant(n)
		}
	}, rules{
		"groupClass": groupClass,
		"tempDestinationAuthorizationEntry": r.one(rules{"tempDestinationAuthorizationEntry": func(n *node) {
			rights.GuardTemporary()
			grant(n, segment.TempQueue, segment.TempTopic)
		}}),
	})
	r.read(n, rules{"map": r.one(rules{
		"authorizationMap defaultAuthorizationMap": func(n *node) {
			r.config.Rights = rights
			entries(n)
		},
		"cachedLDAPAuthorizationMap lDAPAuthorizationMap simpleAuthorizationMap": r.refused("only authorizationMap is supported"),
	})})
	if r.config.Rights == nil {
		r.refuse(n, "it has no authorizationMap, and without one everything is allowed")
	}
	r.honour(n)
}

func (r *reader) jaas(n *node) {
	domain, tlsDomain := "activemq-domain", "activemq-ssl-domain"
	table := rules{"configuration": r.text(&domain), "discoverLoginConfig": r.ignored("login.config is looked for beside this file")}
	dual := n.is("jaasDualAuthenticationPlugin")
	if dual {
		table["sslConfiguration"] = r.text(&tlsDomain)
	}
	r.read(n, table)
	users, err := r.loginDomain(domain, n.is("jaasCertificateAuthenticationPlugin"))
	if err == nil && dual {
		var byCertificate *auth.Users
		byCertificate, err = r.loginDomain(tlsDomain, true)
		users = users.Merge(byCertificate)
	}
	if err != nil {
		r.refuse(n, "%v", err)
		return
	}
	r.config.Users = r.config.Users.Merge(users)
	r.honour(n)
}

// The parts of a login.config, which reads: domain { class flag option="value" …; … };
var (
	loginComment = regexp.MustCompile(`("[^"]*")|//.*|(?s:/\*.*?\*/)`)
	loginDomain  = regexp.MustCompile(`"?([^\s{}";]+)"?\s*\{((?:"[^"]*"|[^"}])*)\}`)
	loginModule  = regexp.MustCompile(`([\w.$]+)\s+\w+((?:"[^"]*"|[^";])*)(?:;|$)`)
	loginOption  = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"([^"]*)"|(\S+))`)
)

// loginDomain returns the users of a domain in the login.config beside the file.
func (r *reader) loginDomain(domain string, certificates bool) (*auth.Users, error) {
	data, err := textfile.Read(r.uses(filepath.Join(r.folder, "login.config")))
	if errors.Is(err, fs.ErrNotExist) && !certificates {
		users, err := auth.LoadProperties(r.uses(filepath.Join(r.folder, "users.properties")), r.uses(filepath.Join(r.folder, "groups.properties")))
		if errors.Is(err, fs.ErrNotExist) {
			err = errors.New("needs login.config, or users.properties and groups.properties, beside this file")
		}
		return users, err
	} else if err != nil {
		return nil, err
	}
	for _, match := range loginDomain.FindAllStringSubmatch(loginComment.ReplaceAllString(string(data), "$1 "), -1) {
		if match[1] != domain {
			continue
		}
		modules := loginModule.FindAllStringSubmatch(match[2], -1)
		if len(modules) != 1 {
			return nil, fmt.Errorf("the domain %q in login.config has %d login modules, and only one is supported", domain, len(modules))
		}
		return r.loginModule(modules[0][1], modules[0][2], certificates)
	}
	return nil, fmt.Errorf("login.config has no domain %q", domain)
}

func (r *reader) loginModule(class, optionText string, certificates bool) (*auth.Users, error) {
	const jaas = "org.apache.activemq.jaas."
	supported, prefix, load := jaas+"PropertiesLoginModule", jaas+"properties.", auth.LoadProperties
	if certificates {
		supported, prefix, load = jaas+"TextFileCertificateLoginModule", jaas+"textfiledn.", auth.LoadSubjects
	}
	if class != supported {
		return nil, fmt.Errorf("login.config names %s, and only %s is supported here", class, supported)
	}
	options := map[string]string{}
	for _, match := range loginOption.FindAllStringSubmatch(optionText, -1) {
		value, err := r.placeholders.expand(match[2] + match[3])
		if err != nil {
			return nil, fmt.Errorf("login.config: %w", err)
		}
		options[match[1]] = value
	}
	file := func(name string) string {
		path := cmp.Or(options[prefix+name], name+"s.properties")
		if !filepath.IsAbs(path) {
			path = filepath.Join(options["baseDir"], path)
		}
		path, _ = r.resolve(path)
		return r.uses(path)
	}
	return load(file("user"), file("group"))
}

func (r *reader) sslContext(wrapper *node) {
	if !r.usesTLS() && !r.dialsTLS() {
		r.ignore(wrapper, "no connector that is honoured uses TLS")
		return
	}
	stores := &KeyStores{}
	store := func(path *string) rule {
		return func(n *node) {
			r.path(path)(n)
			if _, err := os.Stat(*path); err != nil && !n.judged {
				r.warn(n, "%v", err)
			}
		}
	}
	r.one(rules{"sslContext springSslContext": r.element(rules{
		"keyStore": store(&stores.KeyStore), "keyStorePassword": r.password(&stores.KeyStorePassword),
		"trustStore": store(&stores.TrustStore), "trustStorePassword": r.password(&stores.TrustStorePassword),
		"keyStoreKeyPassword": r.password(&stores.KeyPassword),
		"keyStoreType trustStoreType": r.value(func(n *node, kind string) {
			if !strings.EqualFold(kind, "JKS") && !strings.EqualFold(kind, "PKCS12") {
				r.refuse(n, "only JKS and PKCS12 stores can be read")
			}
		}),
		"crlPath":  r.refused("revocation lists are not checked, so a revoked certificate would be accepted"),
		"protocol": r.ignored(tlsVersions),

		"keyManagers trustManagers SSLContext": r.refused("a Java class cannot run here"),

		"provider secureRandom keyStoreAlgorithm trustStoreAlgorithm secureRandomAlgorithm": r.ignored("it chooses among Java's implementations"),
	}, set(&r.config.KeyStores, stores))})(wrapper)
}
