package schedule

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAFloodIsMergedThoughItsBatchesComeApart(t *testing.T) {
	options := Options{Debounce: debounce, MaxDelay: maxDelay}
	var d debouncer
	now := time.Unix(1000, 0)
	d.note(now, floodSize, options)
	require.Equal(t, now, d.due, "a lone bulk write runs at once")

	d.due, now = time.Time{}, now.Add(2*debounce)
	d.note(now, floodSize, options)
	require.Equal(t, now.Add(maxDelay), d.due)

	ended := now.Add(time.Second)
	d.rest(ended, time.Second, options)
	require.Equal(t, ended.Add(maxDelay), d.due, "the rest after a long run is bounded")

	d.due, now = time.Time{}, now.Add(2*debounce)
	d.note(now, 1, options)
	d.rest(now, time.Second, options)
	require.Equal(t, now, d.due, "a small change is no flood")
}
