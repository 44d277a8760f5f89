package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/weirmq/weirmq/broker"
)

type checkCommand struct {
	File   string   `arg:"" help:"The activemq.xml."`
	Ignore []string `placeholder:"NAME" help:"Ignore this element, attribute or bean class instead of refusing it."`
	JSON   bool     `name:"json" help:"Print the findings as JSON."`
}

func (c *checkCommand) Run(stdio Stdio) error {
	findings, err := broker.Check(broker.Options{ConfigFile: c.File, Ignore: c.Ignore})
	if err != nil {
		return err
	}
	verdicts := map[string]int{}
	for _, f := range findings {
		verdicts[f.Verdict]++
	}
	refused := verdicts["refused"]
	if c.JSON {
		err = printJSON(stdio.Out, map[string]any{"file": c.File, "ok": refused == 0, "findings": findings})
	} else {
		var text strings.Builder
		for _, f := range findings {
			fmt.Fprintf(&text, "%s:%d: %s %s", c.File, f.Line, f.Verdict, f.Name)
			if f.Reason != "" {
				text.WriteString(": " + f.Reason)
			}
			text.WriteByte('\n')
		}
		fmt.Fprintf(&text, "%d honoured, %d ignored, %d refused, %s, %d differing\n",
			verdicts["honoured"], verdicts["ignored"], refused, count(verdicts["warning"], "warning"), verdicts["differs"])
		_, err = io.WriteString(stdio.Out, printable(text.String()))
	}
	if err == nil && refused > 0 {
		return fmt.Errorf("serve would not start with %s; mend what is refused or, to run without it, give --ignore NAME", c.File)
	}
	return err
}
