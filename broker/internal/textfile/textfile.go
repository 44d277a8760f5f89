// Package textfile reads the small text files that configure a broker.
package textfile

import (
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the size of the largest file that is read.
const MaxSize = 4 << 20

// Read returns a file's bytes: as UTF-8 if it starts with a byte-order mark, and otherwise as they are.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is over the configuration size limit of %d MiB", path, MaxSize>>20)
	}
	return data, err
}

var errorLine = regexp.MustCompile(`Line \d+`)

// Properties reads a Java properties file in UTF-8, and leaves placeholders as they are.
func Properties(path string) (map[string]string, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	parsed, err := ParseProperties(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

// ParseProperties is Properties for the text of such a file.
func ParseProperties(data []byte) (map[string]string, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes(data)
	if err != nil {
		// The library's own words may quote a password.
		return nil, fmt.Errorf("%s is not in the format of Java properties; check its backslashes", errorLine.FindString(err.Error()))
	}
	return parsed.Map(), nil
}
