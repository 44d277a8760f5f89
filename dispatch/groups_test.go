package dispatch

import (
	"strconv"
	"testing"
)

func TestGroupsStayBoundedAndKeepTheirOwners(t *testing.T) {
	var groups Groups[int]
	owners := map[string]int{}
	for i := range maxGroups + 4*overflowBuckets {
		name := strconv.Itoa(i)
		groups.Assign(name, i%3)
		owners[name], _ = groups.Owner(name)
	}
	if groups.Len() > maxGroups+overflowBuckets {
		t.Errorf("%d groups are tracked", groups.Len())
	}
	groups.Leave(0)
	for name, before := range owners {
		if owner, ok := groups.Owner(name); before != 0 && (!ok || owner != before) || before == 0 && ok && owner == 0 {
			t.Fatalf("group %s had owner %d, and has %d, %v after 0 left", name, before, owner, ok)
		}
	}
}
