package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/textfile"
	"github.com/weirmq/weirmq/dispatch"
)

// Options are what Load needs besides the file.
type Options struct {
	// Waive names elements, attributes and bean classes to ignore instead of refusing.
	Waive []string
	// LookupEnv finds the values of placeholders; nil for the process's environment.
	LookupEnv func(string) (string, bool)
	// DispatchPolicies are an embedding program's own, by element or bean class name.
	DispatchPolicies map[string]dispatch.Policy
}

// Load reads an activemq.xml. It fails only if the file is unreadable or
// malformed, but a broker must not run with a Config whose Report refuses anything.
func Load(path string, options Options) (*Config, Report, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, Report{}, err
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, Report{}, err
	}
	config, report, err := load(data, folder, options)
	if err != nil {
		return nil, Report{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, report, nil
}

func load(data []byte, folder string, options Options) (*Config, Report, error) {
	root, err := parse(data)
	if err != nil {
		return nil, Report{}, err
	}
	if options.LookupEnv == nil {
		options.LookupEnv = os.LookupEnv
	}
	r := &reader{
		Options: options, config: emptyBroker(), folder: folder, placeholders: newPlaceholders(options.LookupEnv, folder),
		byID: map[string]*node{}, referenced: map[*node]bool{}, waived: map[string]bool{},
	}
	switch {
	case root.is("broker"):
		r.broker(root)
	case root.is("beans") && root.child("broker") != nil:
		r.beans(root)
	default:
		return nil, Report{}, fmt.Errorf("line %d: expected <broker>, or <beans> with <broker> directly inside", root.line)
	}
	if r.visits > 2*maxNodes {
		return nil, Report{}, errors.New("with its references followed, the file is over the XML limit on elements and attributes")
	}
	for _, name := range r.Waive {
		if !r.waived[name] {
			r.findings = append(r.findings, Finding{root.line, Note, name, "waived, but nothing of this name is refused"})
		}
	}
	r.config.Digest = r.config.digest(r.behindFuncs)
	return r.config, Report{inOrder(r.findings), r.files}, nil
}

// inOrder sorts by line, and drops the repeats that come of referring to an element twice.
func inOrder(findings []Finding) []Finding {
	seen := map[Finding]bool{}
	findings = slices.DeleteFunc(findings, func(f Finding) bool {
		repeat := seen[f]
		seen[f] = true
		return repeat
	})
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings
}

const noSpring = "there is no Spring container"

func (r *reader) beans(root *node) {
	for _, n := range root.children {
		if n.id != "" {
			r.byID[n.id] = n
		}
		if isConfigurer(n) {
			r.configurer(n)
		}
	}
	broker := root.child("broker")
	r.broker(broker)
	table := rules{
		"broker":       r.refused("a file can describe only one broker"),
		"camelContext": r.refused("Camel routes cannot run inside this broker; run them in a process of their own"),
		"import":       r.importedFile,
		"description annotation-config default-autowire default-lazy-init": r.ignored(noSpring),
	}
	for _, n := range root.children {
		switch {
		case n == broker || isConfigurer(n) || r.referenced[n]:
		case strings.Contains(n.name, "CamelContext"):
			table["camelContext"](n)
		case (n.class || n.is("bean") || n.id != "") && !n.is("broker camelContext beans"):
			r.ignore(n, "no setting that is used refers to this bean")
		default:
			r.apply(n, table)
		}
	}
}

func (r *reader) importedFile(n *node) {
	if resource := n.child("resource"); resource != nil && strings.HasPrefix(strings.ToLower(filepath.Base(resource.text)), "jetty") {
		r.differs("its console password, address and TLS do not apply; the console is on --http, and takes the broker's own users, or anybody if there are none")(n)
	} else {
		r.refuse(n, "other files are not read, and this one may hold routes or settings that matter")
	}
}
