package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/textfile"
)

// A value's placeholders may take so many look-ups, and all values together grow by so many bytes.
const (
	maxLookups   = 256
	maxExpansion = textfile.MaxSize
)

// placeholders resolves ${name} and ${name:default}. Only values that are used are ever resolved.
type placeholders struct {
	environment      func(string) (string, bool)
	environmentFirst bool
	properties       map[string]string
	builtIn          map[string]string // what ActiveMQ's start script would set

	missingFiles bool
	lookups      int
	expansion    int
}

func newPlaceholders(environment func(string) (string, bool), folder string) placeholders {
	base := filepath.Dir(folder)
	return placeholders{environment: environment, properties: map[string]string{}, builtIn: map[string]string{
		"activemq.conf": folder, "activemq.base": base, "activemq.home": base, "activemq.data": filepath.Join(base, "data"),
	}}
}

var toVariable = strings.NewReplacer(".", "_", "-", "_")

func (p *placeholders) lookup(name string) (string, bool) {
	property, inFile := p.properties[name]
	if inFile && !p.environmentFirst {
		return property, true
	}
	for _, variable := range []string{name, strings.ToUpper(toVariable.Replace(name))} {
		if value, ok := p.environment(variable); ok {
			return value, true
		}
	}
	if inFile {
		return property, true
	}
	value, ok := p.builtIn[name]
	return value, ok
}

func (p *placeholders) expand(text string) (string, error) {
	if _, expression, ok := strings.Cut(text, "#{"); ok && strings.Contains(expression, "}") {
		return "", errors.New("a Spring expression, #{…}, cannot be evaluated; write the value or a ${placeholder}")
	}
	p.lookups = 0
	text, err := p.substitute(text)
	if err == nil && strings.HasPrefix(text, "ENC(") && strings.HasSuffix(text, ")") {
		return "", errors.New("a value encrypted with Jasypt cannot be read; supply it through a ${placeholder} from the environment")
	}
	return text, err
}

func (p *placeholders) substitute(text string) (string, error) {
	var out strings.Builder
	for {
		before, inside, after, found := cutPlaceholder(text)
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		if p.lookups++; p.lookups > maxLookups {
			return "", fmt.Errorf("over the placeholder limit of %d look-ups for one value; does one refer to itself?", maxLookups)
		}
		name, fallback, hasFallback := strings.Cut(inside, ":")
		name, err := p.substitute(strings.TrimSpace(name))
		if err != nil {
			return "", err
		}
		value, ok := p.lookup(name)
		switch {
		case !ok && hasFallback:
			value = fallback
		case !ok && p.missingFiles:
			return "", fmt.Errorf("${%s} is not in the environment, and a properties file could not be read", name)
		case !ok:
			return "", fmt.Errorf("${%s} is in neither the environment nor a properties file", name)
		}
		if p.expansion += len(value); p.expansion > maxExpansion {
			return "", fmt.Errorf("over the placeholder limit of %d MiB", maxExpansion>>20)
		}
		if value, err = p.substitute(value); err != nil {
			return "", err
		}
		out.WriteString(value)
		text = after
	}
}

// cutPlaceholder splits text around its first ${…}, which may contain others.
func cutPlaceholder(text string) (before, inside, after string, found bool) {
	before, rest, _ := strings.Cut(text, "${")
	depth := 1
	for i, c := range rest {
		switch c {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return before, rest[:i], rest[i+1:], true
			}
		}
	}
	return text, "", "", false
}

func isConfigurer(n *node) bool {
	return n.is("property-placeholder") || n.class && strings.HasSuffix(n.name, "PlaceholderConfigurer")
}

// configurer reads the bean that names properties files.
func (r *reader) configurer(n *node) {
	p := &r.placeholders
	p.environmentFirst = p.environmentFirst || !n.class || strings.Contains(n.name, "PropertySources")
	r.read(n, rules{
		"location locations": func(n *node) {
			for _, location := range append([]*node{n}, n.children...) {
				for resource := range strings.SplitSeq(location.text, ",") {
					if resource = strings.TrimSpace(resource); resource != "" {
						r.propertiesFile(&node{name: n.name, line: location.line}, resource)
					}
				}
			}
		},
		"properties": r.inlineProperties,
		"systemPropertiesModeName system-properties-mode": r.value(func(_ *node, mode string) {
			mode = strings.ToUpper(mode)
			p.environmentFirst = strings.HasSuffix(mode, "OVERRIDE") || mode == "ENVIRONMENT"
		}),
		"ignoreResourceNotFound ignore-resource-not-found ignoreUnresolvablePlaceholders ignore-unresolvable": r.ignored(
			"a missing file or value is an error only where a setting that is used needs it"),
		"searchSystemEnvironment environment": r.ignored("the environment is always searched"),
		"fileEncoding file-encoding":          r.only("UTF-8", r.refused("properties files are read as UTF-8")),
		"localOverride local-override":        r.only("false", r.differs("of two values for one name, the later in this file wins")),
		"constructor-arg order lazy-init":     r.ignored(noSpring),
	})
	r.honour(n)
}

// inlineProperties reads <props>, or the text of a properties file.
func (r *reader) inlineProperties(n *node) {
	if len(n.children) > 0 || r.byID[strings.TrimPrefix(n.text, "#")] != nil {
		r.many(rules{"props properties": r.many(rules{"prop": func(n *node) {
			if r.require(n, "key") {
				r.placeholders.properties[n.child("key").text] = n.text
			}
		}})})(n)
	} else if properties, err := textfile.ParseProperties([]byte(n.text)); err != nil {
		r.refuse(n, "%v", err)
	} else {
		maps.Copy(r.placeholders.properties, properties)
	}
}

func (r *reader) propertiesFile(n *node, written string) {
	resource, err := r.placeholders.expand(written)
	path, local := r.resolve(resource)
	var properties map[string]string
	if err == nil && !local {
		err = errors.New("only local files are read")
	} else if err == nil {
		properties, err = textfile.Properties(r.uses(path))
	}
	if err != nil {
		r.placeholders.missingFiles = true
		verdict := Warning
		if errors.Is(err, fs.ErrNotExist) {
			verdict = Ignored
		}
		r.report(n, verdict, "%v; placeholders take their values from elsewhere", err)
		return
	}
	maps.Copy(r.placeholders.properties, properties)
	r.report(n, Honoured, "%s", path)
}
