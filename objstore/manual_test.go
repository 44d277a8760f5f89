package objstore

import (
	"os"
	"regexp"
	"testing"
)

func TestTheStoresInTheManualsCommandsAreValid(t *testing.T) {
	flag := regexp.MustCompile(`--store '?(\w+://[^\s']+)`)
	for _, page := range []string{"../README.md", "../docs/stores.md", "../docs/deployment.md"} {
		text, err := os.ReadFile(page)
		found := flag.FindAllStringSubmatch(string(text), -1)
		if len(found) == 0 {
			t.Errorf("%s names no store: %v", page, err)
		}
		for _, match := range found {
			if _, err := parseLocation(match[1]); err != nil {
				t.Errorf("%s: %s: %v", page, match[1], err)
			}
		}
	}
}
