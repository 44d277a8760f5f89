package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestCompletion(t *testing.T) {
	for typed, want := range map[string]string{
		"ba": "backup", "comp": "completion", "completion ": "bash zsh fish", "serve --adm": "--admin-group",
		"serve --log-format ": "text json", "serve --log-format = j": "json", "serve --confirm sta": "standby",
		"import all.jsonl --du": "--duplicates", "import ": "", "serve --config ": "", "nonsense --x": "",
	} {
		out, _ := run(t, exitOK, "", append([]string{"complete", "--"}, strings.Split(typed, " ")...)...)
		if got := strings.Join(strings.Fields(out), " "); got != want {
			t.Errorf("%q: %q, want %q", typed, got, want)
		}
	}
}

func TestBashPassesOnTheWordsUpToTheCursor(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("install bash")
	}
	script, _ := run(t, exitOK, "", "completion", "bash")
	out, err := exec.Command("bash", "-c", script+`weirmq() { printf '[%s]\n' "$@"; }
		COMP_WORDS=(weirmq serve '' after); COMP_CWORD=2; _weirmq weirmq; echo "${COMPREPLY[@]}"; complete -p weirmq`).CombinedOutput()
	if err != nil {
		t.Fatal(err, string(out))
	}
	contains(t, string(out), "[complete] [--] [serve] []\n", "-F _weirmq weirmq")
}

func TestVersionSaysWhatItSpeaks(t *testing.T) {
	shows(t, words("version"), "weirmq ", "\ncommit: ", "storage formats: 1 2\n", "link version: 1\n", "features: format-2 ")
	shows(t, words("version --json"), `"formats":[1,2],"link":1,"features":["format-2"`)
	contains(t, serve(t).log.String(), "msg=release version=", " commit=", `formats="[1 2]"`)
}
