package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/weirmq/weirmq/broker/internal/auth"
	"github.com/weirmq/weirmq/broker/internal/config"
	"github.com/weirmq/weirmq/broker/internal/textfile"
)

// Finding is the verdict on one element or attribute of an activemq.xml. It never holds a secret.
type Finding struct {
	Line int `json:"line"`
	// Verdict is "honoured", "ignored", "differs", "refused", "warning" or "note".
	// What differs is ignored too, but its absence changes how the broker behaves.
	Verdict string `json:"verdict"`
	// Name is what Options.Ignore must list to waive a refusal.
	Name   string `json:"name"`
	Reason string `json:"reason,omitempty"`
}

// Refused reports whether the finding keeps a broker from starting.
func (f Finding) Refused() bool { return f.Verdict == string(config.Refused) }

// Check judges o.ConfigFile as Start would, given o.Ignore and o.DispatchPolicies.
// An error means that the file could not be read at all.
func Check(o Options) ([]Finding, error) {
	_, report, err := o.readConfigFile()
	if err != nil {
		return nil, err
	}
	findings := make([]Finding, len(report.Findings))
	for i, f := range report.Findings {
		findings[i] = Finding{Line: f.Line, Verdict: string(f.Verdict), Name: f.Name, Reason: f.Reason}
	}
	return findings, nil
}

func (o *Options) readConfigFile() (*config.Config, config.Report, error) {
	return config.Load(o.ConfigFile, config.Options{Waive: o.Ignore, DispatchPolicies: o.DispatchPolicies})
}

// loadSettings reads the file, logs its findings and adds the users of the options. It has all that it reads watched.
func (o *Options) loadSettings(log *slog.Logger, watch *textfile.Watch) (*config.Config, error) {
	given := []string{o.ConfigFile, o.UsersFile, o.GroupsFile}
	watch.Set(append(watch.Paths(), given...)...)
	settings := config.Default()
	if o.ConfigFile != "" {
		loaded, report, err := o.readConfigFile()
		if err != nil {
			return nil, err
		}
		watch.Set(append(report.Files, given...)...)
		if err := logFindings(log, o.ConfigFile, report); err != nil {
			return nil, err
		}
		settings = loaded
	} else if len(o.Ignore) > 0 {
		log.Warn("--ignore has no effect without --config")
	}
	if o.UsersFile != "" {
		users, err := auth.LoadProperties(o.UsersFile, o.GroupsFile)
		if err != nil {
			return nil, fmt.Errorf("--users-file: %w", err)
		}
		settings.Users = settings.Users.Merge(users)
	}
	users, err := auth.ParseUsers(o.Users)
	if err != nil {
		return nil, fmt.Errorf("--user: %w", err)
	}
	settings.Users = settings.Users.Merge(users)
	return settings, nil
}

// logFindings returns an error if anything is refused.
func logFindings(log *slog.Logger, file string, report config.Report) error {
	var refusals []string
	for _, f := range report.Findings {
		level := slog.LevelInfo
		switch f.Verdict {
		case config.Refused:
			level = slog.LevelError
			refusals = append(refusals, f.String())
		case config.Warning, config.Differs:
			level = slog.LevelWarn
		}
		log.Log(context.Background(), level, f.String(), "file", file)
	}
	if refusals == nil {
		return nil
	}
	return errors.New(file + " has settings that are refused; mend them or, to run without one, give --ignore NAME:\n  " +
		strings.Join(refusals, "\n  "))
}

// checkExposure refuses to let the network in without a password.
func (o *Options) checkExposure(settings *config.Config, endpoints []endpoint) error {
	if o.AllowAnonymous || !settings.Users.Anonymous() {
		return nil
	}
	for _, e := range endpoints {
		if e.Protocol != peerProtocol && !e.bind.IP.IsLoopback() {
			return fmt.Errorf("the %s listener on %s would let anybody on the network in without a password; "+
				"add users with --user NAME:PASSWORD, listen on 127.0.0.1, or give --allow-anonymous", e.Protocol, e.Address)
		}
	}
	return nil
}
