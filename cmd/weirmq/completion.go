package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// The scripts only pass the words on, so they fit any release of the command. Without an answer, the shell offers files.
var completionScripts = map[string]string{
	"bash": `_weirmq() { mapfile -t COMPREPLY < <("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}"); }
complete -o default -F _weirmq weirmq
`,
	"zsh": `#compdef weirmq
_weirmq() {
  local -a found=(${(f)"$(${words[1]} complete -- "${(@)words[2,CURRENT]}")"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _weirmq ]]; then _weirmq; else compdef _weirmq weirmq; fi
`,
	"fish": `complete -c weirmq -a '(weirmq complete -- (commandline -opc)[2..] (commandline -ct | string collect --allow-empty))'
`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return "For bash, put this in ~/.bashrc: source <(weirmq completion bash)"
}

func (c *completionCommand) Run(stdio Stdio) error {
	_, err := fmt.Fprint(stdio.Out, completionScripts[c.Shell])
	return err
}

type completeCommand struct {
	Words []string `arg:"" optional:"" sep:"none"`
}

// Run prints what the last word could become.
func (c *completeCommand) Run(parsed *kong.Context, stdio Stdio) error {
	if len(c.Words) == 0 {
		return nil
	}
	before, last := c.Words[:len(c.Words)-1], c.Words[len(c.Words)-1]
	for _, word := range candidates(parsed.Model.Node, before, last) {
		if word != "" && strings.HasPrefix(word, last) {
			fmt.Fprintln(stdio.Out, word)
		}
	}
	return nil
}

func candidates(root *kong.Node, before []string, last string) (words []string) {
	before = slices.DeleteFunc(slices.Clone(before), func(word string) bool { return word == "=" }) // bash splits --flag=value
	command := root
	for _, child := range root.Children {
		if len(before) > 0 && child.Name == before[0] {
			command = child
		}
	}
	for _, flag := range command.Flags {
		if len(before) > 0 && before[len(before)-1] == "--"+flag.Name && !flag.IsBool() {
			return choices(flag.Value, flag.PlaceHolder)
		}
		if strings.HasPrefix(last, "-") && !flag.Hidden {
			words = append(words, "--"+flag.Name)
		}
	}
	for _, child := range command.Children {
		if !child.Hidden {
			words = append(words, child.Name)
		}
	}
	if len(before) == 1 && len(command.Positional) > 0 {
		words = append(words, choices(command.Positional[0], "")...)
	}
	return words
}

func choices(value *kong.Value, placeholder string) []string {
	if strings.Contains(placeholder, "|") {
		return strings.Split(placeholder, "|")
	}
	return value.EnumSlice()
}
