package httpapi

import (
	"math"
	"testing"

	"github.com/weirmq/weirmq/broker/internal/telemetry"
	"github.com/weirmq/weirmq/objstore"
)

func TestWritesThatS3WouldBatchCostNothing(t *testing.T) {
	writes := storeUse{StoreUse: telemetry.StoreUse{Operation: objstore.OpCreate.String()}, RequestsPerSecond: 80, MergeablePerSecond: 60}
	// 20 a second for 30 days, at $0.005 a thousand.
	if got := estimate([]storeUse{writes}, 0)[0].Total; math.Abs(got-259.2) > 0.01 {
		t.Errorf("a month costs $%.2f", got)
	}
}
