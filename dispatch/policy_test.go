package dispatch

import "testing"

// A subscriber is named by a letter and its priority.
type subscriber string

func (s subscriber) ClientID() string { return string(s[:1]) }
func (s subscriber) Priority() int    { return int(s[1] - '0') }

func TestPoliciesOrderAllSubscribers(t *testing.T) {
	for _, tc := range []struct {
		policy Policy
		turn   uint64
		want   string
	}{
		{Simple{}, 1, "abcd"},
		{RoundRobin{}, 0, "abcd"},
		{RoundRobin{}, 1, "bcda"},
		{RoundRobin{}, 7, "dabc"},
		{Priority{}, 1, "bdca"},
	} {
		got := ""
		for _, s := range tc.policy.Choose(nil, tc.turn, []Subscriber{subscriber("a0"), subscriber("b5"), subscriber("c1"), subscriber("d5")}) {
			got += s.ClientID()
		}
		if got != tc.want || len(tc.policy.Choose(nil, tc.turn, nil)) != 0 {
			t.Errorf("%T on turn %d: got %s, want %s", tc.policy, tc.turn, got, tc.want)
		}
	}
}
