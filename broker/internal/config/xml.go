package config

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
)

const (
	maxDepth = 64
	maxNodes = 100_000 // elements and attributes

	typographicQuotes = "“”„‟‘’‚‛«»″′"
)

// A node is an element or an attribute. Spring takes a setting in either form, and so do we.
type node struct {
	name      string // without its namespace
	line      int
	text      string
	attribute bool
	parent    *node
	children  []*node

	id       string // by which other nodes refer to it
	class    bool   // name is a bean's class
	judged   bool   // it is in the report as ignored or refused
	accepted bool   // its value was used
}

// child returns the first child with a name, or nil.
func (n *node) child(name string) *node {
	if i := slices.IndexFunc(n.children, func(c *node) bool { return c.is(name) }); i >= 0 {
		return n.children[i]
	}
	return nil
}

// is reports whether the node has one of the names, which spaces separate.
// A bean of one of ActiveMQ's classes stands for the element named after that.
func (n *node) is(names string) bool {
	own := n.name
	if strings.HasPrefix(own, "org.apache.activemq.") {
		own = n.shortName()
	}
	for name := range strings.FieldsSeq(names) {
		if strings.EqualFold(name, own) {
			return true
		}
	}
	return false
}

// shortName returns the name, without the package if it is a class's.
func (n *node) shortName() string {
	if !n.class {
		return n.name
	}
	return n.name[strings.LastIndex(n.name, ".")+1:]
}

var (
	declaredEncoding = regexp.MustCompile(`^\s*<\?xml[^>]*encoding\s*=\s*["']([\w-]+)`)
	attributeText    = regexp.MustCompile(`[^\s=]+\s*=\s*(?:"[^"]*"|'[^']*')`)
	lineEnds         = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// parse returns a document's root. It expands no entity of the document's own, and fetches nothing.
func parse(data []byte) (*node, error) {
	if match := declaredEncoding.FindSubmatch(data); match != nil && !bytes.HasPrefix(bytes.ToLower(match[1]), []byte("utf")) {
		encoding, err := htmlindex.Get(string(match[1]))
		if err == nil {
			data, err = encoding.NewDecoder().Bytes(data)
		}
		if err != nil {
			return nil, fmt.Errorf("line 1: cannot read the encoding %s; save the file as UTF-8", match[1])
		}
	}
	text := lineEnds.Replace(string(data))
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }

	document := &node{}
	open, texts, count := document, [][]byte{nil}, 0
	for {
		line, _ := decoder.InputPos()
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			line, _ = decoder.InputPos()
			return nil, fmt.Errorf("line %d: %s", line, explain(err, text[start:], int(decoder.InputOffset()-start)))
		}
		switch token := token.(type) {
		case xml.StartElement:
			switch count += 1 + len(token.Attr); {
			case len(texts) > maxDepth:
				return nil, fmt.Errorf("line %d: over the XML depth limit of %d elements", line, maxDepth)
			case count > maxNodes:
				return nil, fmt.Errorf("line %d: over the XML limit of %d elements and attributes", line, maxNodes)
			case open == document && len(document.children) > 0:
				return nil, fmt.Errorf("line %d: <%s> follows the end of the root element", line, token.Name.Local)
			}
			open, texts = open.add(token, text[start:decoder.InputOffset()], line), append(texts, nil)
		case xml.CharData:
			texts[len(texts)-1] = append(texts[len(texts)-1], token...)
		case xml.EndElement:
			open.text = strings.TrimSpace(string(texts[len(texts)-1]))
			open.simplify()
			open, texts = open.parent, texts[:len(texts)-1]
		}
	}
	if len(document.children) == 0 {
		return nil, errors.New("there is no XML element in the file")
	}
	return document.children[0], nil
}

// add appends an element, given also as it was written, so that each attribute gets its own line.
func (n *node) add(start xml.StartElement, written string, line int) *node {
	element := &node{name: start.Name.Local, line: line, parent: n}
	n.children = append(n.children, element)
	counted, places := 0, attributeText.FindAllStringIndex(written, -1)
	for i, a := range start.Attr {
		if i < len(places) {
			line, counted = line+strings.Count(written[counted:places[i][0]], "\n"), places[i][0]
		}
		switch name := strings.ToLower(a.Name.Local); {
		case a.Name.Space == "xmlns" || name == "xmlns" || strings.HasSuffix(name, "schemalocation"):
		case name == "id":
			element.id = strings.TrimSpace(a.Value)
		default:
			element.children = append(element.children, &node{name: a.Name.Local, line: line, text: a.Value, attribute: true, parent: element})
		}
	}
	return element
}

// simplify rewrites Spring's long forms (bean, property, ref, list) as the short ones.
func (n *node) simplify() {
	take := func(name string) (text string, ok bool) {
		if c := n.child(name); c != nil && c.attribute {
			n.children = slices.DeleteFunc(n.children, func(other *node) bool { return other == c })
			return strings.TrimSpace(c.text), true
		}
		return "", false
	}
	switch {
	case n.is("bean"):
		if class, ok := take("class"); ok {
			n.name, n.class = class, true
		}
	case n.is("ref"):
		id, _ := take("bean")
		n.text = "#" + id
	case n.is("property"):
		if name, ok := take("name"); ok {
			n.name = name
		}
		if id, ok := take("ref"); ok {
			n.text = "#" + id
		} else if value, ok := take("value"); ok {
			n.text = value
		}
	}
	if len(n.children) == 1 && !n.children[0].attribute {
		if only := n.children[0]; only.is("list set array") {
			n.children = only.children
		} else if only.is("value") {
			n.text, n.children = only.text, nil
		}
	}
}

// explain words a syntax error that arose so many bytes into the rest of the text.
func explain(err error, rest string, offset int) string {
	message := err.Error()
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		message = syntax.Msg
	}
	// The decoder stops on the first byte of a character that is out of place.
	read := rest[:min(offset+2, len(rest))]
	switch {
	case strings.Contains(message, "entity"): // the decoder would quote it, and it may be part of a password
		return "write & as &amp; (entities other than XML's own five are not expanded)"
	case strings.Contains(message, "UTF-8"):
		return "the text is not UTF-8; save the file as UTF-8, or name its encoding in <?xml?>"
	case strings.ContainsAny(read, typographicQuotes):
		return `a typographic quote, perhaps pasted from a web page, stands where XML needs a straight one (")`
	case strings.Contains(read, "\u00a0"):
		return "a no-break space, perhaps pasted from a web page, stands where XML needs an ordinary one"
	case strings.HasPrefix(message, "invalid XML name"):
		return "invalid XML name"
	}
	return message
}
