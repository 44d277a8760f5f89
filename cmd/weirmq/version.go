package main

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/weirmq/weirmq/broker"
)

type versionCommand struct {
	JSON bool `name:"json" env:"-" help:"Print JSON."`
}

func (c *versionCommand) Run(stdio Stdio) error {
	r := broker.ThisRelease()
	if c.JSON {
		return printJSON(stdio.Out, r)
	}
	commit := r.Commit + choose(r.Modified, ", with changes", "")
	if r.Commit == "" {
		commit = "unknown; Go records it when it builds in a clone, unless GOFLAGS has -buildvcs=false"
	}
	_, err := fmt.Fprintf(stdio.Out, "weirmq %s (%s, %s/%s)\ncommit: %s\nstorage formats: %s\nlink version: %d\nfeatures: %s\n",
		r.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH, commit, strings.Trim(fmt.Sprint(r.Formats), "[]"), r.Link, strings.Join(r.Features, " "))
	return err
}
