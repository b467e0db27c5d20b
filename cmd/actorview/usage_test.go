package main

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/view"
)

func TestMistakesNameTheFlagOrTheVariable(t *testing.T) {
	server := "mongodb://" + closedAddress(t)
	valid := "run --uri " + server + "/shop"
	for _, c := range []struct{ env, args, want string }{
		{"", "run --db shop", "give --uri or set ACTORVIEW_URI"},
		{"", "run --uri " + server, "give --db"},
		{"", valid + " --db a.b", "no space or any of"},
		{"", valid + " --db admin", "the server's own database"},
		{"", valid + " --debounce 5", `"--debounce" flag: give a duration`},
		{"", valid + " --max-rows 0", `"--max-rows" flag: give a whole number above zero`},
		{"", valid + " --debounce 1s --max-delay 1ms", "--max-delay (ACTORVIEW_MAX_DELAY) is 1ms, and must be at least 1s"},
		{"ACTORVIEW_STATE_BUDGET=lots", valid, `"lots" in ACTORVIEW_STATE_BUDGET: give a size`},
		{"ACTORVIEW_LOG_LEVEL=loud", valid, "ACTORVIEW_LOG_LEVEL: give debug, info, warn or error"},
		{"ACTORVIEW_SHARED_SOURCES=a,,b", valid, "ACTORVIEW_SHARED_SOURCES: a collection's name cannot be empty"},
		{"ACTORVIEW_PASS_LEASE=1ms", valid, "--pass-lease (ACTORVIEW_PASS_LEASE) is 1ms"},
		{"ACTORVIEW_PARTITION_FIELD=a.b", valid, "--partition-field (ACTORVIEW_PARTITION_FIELD): "},
		{"", valid + " --cluster-listen 127.0.0.1:7946", "need --cluster"},
		{"", valid + " --cluster --cluster-listen 7946", `"7946" is not HOST:PORT`},
		{"ACTORVIEW_CLUSTER=true", valid + " --cluster-ca ca.pem", "needs all of --cluster-ca, --cluster-cert and --cluster-key"},
		{"", valid + " --cluster --cluster-ca absent --cluster-cert absent --cluster-key absent", "read the cluster's CA"},
		{"", "demo --duration -1s", "give a duration above zero"},
	} {
		t.Run(c.want, func(t *testing.T) {
			require.Contains(t, start(t, strings.Fields(c.env), strings.Fields(c.args)...).wait(exitUsage), c.want)
		})
	}
}

func TestMistakesShowNoPassword(t *testing.T) {
	host := closedAddress(t)
	with := func(secret string) string { return "mongodb://app:" + secret + "@" + host }
	uri := with(password)
	for name, args := range map[string][]string{
		"bad escape":       {"run", "--uri", with("%" + password)},
		"slash":            {"run", "--uri", with(password + "/x")},
		"at sign":          {"run", "--uri", with("x@" + password)},
		"at sign and path": {"run", "--uri", with("x@" + host + "/" + password)},
		"no host":          {"run", "--uri", "mongodb://app:" + password},
		"no scheme":        {"run", "--uri", "app:" + password + "@" + host},
		"bad option":       {"run", "--uri", uri + "/shop?maxPoolSize=" + password},
		"no TLS file":      {"run", "--uri", uri + "/shop?tlsCertificateKeyFile=absent&tlsCertificateKeyFilePassword=" + password},
		"no flag":          {"run", with(`"` + password + " x")},
		"no command":       {uri},
		"one dash":         {"run", "-uri=" + uri},
		"as the database":  {"run", "--uri", uri, "--db", uri},
		"as a duration":    {"run", "--debounce", uri},
		"in the demo":      {"demo", "--uri", with("%" + password)},
	} {
		t.Run(name, func(t *testing.T) {
			output := start(t, nil, args...).wait(exitUsage)
			require.Contains(t, output, "actorview: ")
			require.NotContains(t, output, password)
			require.NotContains(t, output, "%"+password[:2])
		})
	}

	t.Run("in another variable", func(t *testing.T) {
		require.NotContains(t, start(t, []string{"ACTORVIEW_MAX_TIME=" + uri}, "run").wait(exitUsage), password)
	})
	t.Run("in help", func(t *testing.T) {
		help := start(t, []string{"ACTORVIEW_URI=" + uri}, "run", "--uri", uri, "--help").wait(0)
		require.Contains(t, help, "--uri")
		require.NotContains(t, help, password)
	})
}

func configFrom(t *testing.T, args string) actors.Config {
	var engine engineFlags
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	engine.register(flags)
	require.NoError(t, flags.Parse(strings.Fields(args)))
	require.NoError(t, applyEnvironment(flags))
	config, err := engine.config(&mongo.Database{})
	require.NoError(t, err)
	return config
}

func TestEachFlagSetsItsOption(t *testing.T) {
	t.Setenv("ACTORVIEW_SHARED_SOURCES", "overridden")
	t.Setenv("ACTORVIEW_STORAGE_SOURCES", "notes, tasks")
	config := configFrom(t, `--views-collection v --partition-field p --status-field s
		--debounce 1s --max-delay 2s --generation-grace 3s --pass-lease 4s --max-time 5s --rewatch 6s
		--max-transaction-rows 7 --max-concurrent-runs 8 --max-rows 9 --state-budget 1.5KiB
		--shared-sources prices,days --shared-sources rates`)

	require.ElementsMatch(t, []string{"notes", "tasks"}, slices.Collect(maps.Keys(config.StorageSources)))
	config.Database, config.StorageSources = nil, nil
	require.Equal(t, actors.Config{
		Layout:   view.Layout{ViewsCollection: "v", PartitionField: "p", StatusField: "s"},
		Debounce: time.Second, MaxDelay: 2 * time.Second, GenerationGrace: 3 * time.Second,
		PassLease: 4 * time.Second, MaxTime: 5 * time.Second, Rewatch: 6 * time.Second,
		MaxTransactionRows: 7, MaxConcurrentRuns: 8, MaxRows: 9, StateBudget: 1536,
		SharedSources: []string{"prices", "days", "rates"},
	}, config)
}

func TestDebounceAloneMayExceedTheDefaultMaxDelay(t *testing.T) {
	require.Zero(t, configFrom(t, "--debounce 1s").MaxDelay)
}

func TestManualListsEachFlagWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/command-line.md")
	require.NoError(t, err)

	for _, cmd := range []*cobra.Command{newRunCommand(), newDemoCommand()} {
		_, section, found := strings.Cut(string(manual), "\n## actorview "+cmd.Name()+"\n")
		require.True(t, found, "no section for %s", cmd.Name())
		section, _, _ = strings.Cut(section, "\n## ")

		documented, actual := map[string]string{}, map[string]string{}
		for line := range strings.Lines(section) {
			if strings.HasPrefix(line, "| `--") {
				cells := strings.Split(line, "|")
				documented[strings.Trim(cells[1], " `")] = strings.Trim(cells[2], " `")
			}
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { actual["--"+flag.Name] = flag.DefValue })
		require.Equal(t, actual, documented, cmd.Name())
	}
}
