// Package sessiontest gives tests a hub without a cluster.
package sessiontest

import (
	"cmp"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/link"
	"github.com/weirmq/weirmq/broker/internal/session"
)

// NewHub returns a hub whose owner confirms every command, unless refuse is set and gives a reason. It may also take its time.
func NewHub(t *testing.T, options session.Options, refuse func(link.Command) *link.Error) *session.Hub {
	options.Memory, options.Config = cmp.Or(options.Memory, 1<<20), config.Default
	hub := session.NewHub(options)
	commands := make(chan link.Commands, 1000)
	down := hub.Attach(1, func(batch link.Commands) { commands <- batch })
	go func() {
		for {
			select {
			case batch := <-commands:
				for _, command := range batch.List {
					result := link.Result{Seq: command.Head().Seq}
					if refuse != nil {
						result.Err = refuse(command)
					}
					down(link.Events{Epoch: 1, Results: []link.Result{result}})
				}
			case <-t.Context().Done():
				return
			}
		}
	}()
	return hub
}
