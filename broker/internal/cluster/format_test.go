package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weirmq/broker/internal/journal"
	"github.com/weirmq/weirmq/broker/internal/link"
)

func ofFirstRelease(_ *host, opts *Options) { opts.Features = 0 }

func (w *world) wantFormat(want int) {
	w.t.Helper()
	if head, err := journal.ReadHead(w.t.Context(), w.store); err != nil || head.Format != want {
		w.t.Errorf("head has format %d, error %v; want %d", head.Format, err, want)
	}
}

func (h *host) wantFormatRefused(because string) {
	h.world.t.Helper()
	if err := h.RequireFormat(h.world.t.Context(), 2); err == nil || !strings.Contains(err.Error(), "the release on "+because) {
		h.world.t.Errorf("%s: RequireFormat = %v, want a refusal that names %s", h.id, err, because)
	}
	h.world.wantFormat(1)
}

func TestFormatRisesOnlyOnceEveryInstanceReadsIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.launch("a", ofFirstRelease).ready(time.Second)
		b := w.launch("b", ofFirstRelease).ready(time.Second)
		time.Sleep(time.Second)
		c := w.launch("c").ready(time.Second)
		c.wantFormatRefused("a")

		a.stop()
		time.Sleep(time.Second)
		if c.epoch() == 0 {
			t.Fatal("the youngest instance has not taken over")
		}
		c.wantFormatRefused("b")

		d := w.launch("d").ready(time.Second)
		d.wantFormatRefused("b")
		b.stop()
		if err := d.RequireFormat(t.Context(), 2); err != nil {
			t.Fatal(err)
		}
		w.wantFormat(2)
		c.wantLogged("no way back", 1)

		late := w.launch("e", ofFirstRelease)
		time.Sleep(time.Second)
		late.wantUnready("the store has format 2")
	})
}

func TestFormatWaitsForAnOlderInstanceThatLostItsLink(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		a := w.start("a")[0]
		b := w.launch("b", ofFirstRelease).ready(time.Second)
		b.network.shut()
		time.Sleep(2 * time.Second)
		time.AfterFunc(time.Second, b.network.open)
		a.wantFormatRefused("b")

		b.kill()
		time.Sleep(time.Millisecond)
		began := time.Now()
		if err := a.RequireFormat(t.Context(), 2); err != nil || time.Since(began) < link.Grace-time.Second {
			t.Errorf("RequireFormat = %v after %v", err, time.Since(began))
		}
	})
}
