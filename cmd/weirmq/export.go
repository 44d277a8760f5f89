package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxLine has room for the largest message in base64.
	maxLine     = 96 << 20
	importChunk = 1 << 20
	// progressInterval is how often a long export or import says how far it is.
	progressInterval = 2 * time.Second
)

type lineCounts struct {
	Destinations  int `json:"destinations"`
	Subscriptions int `json:"subscriptions"`
	Messages      int `json:"messages"`
	Skipped       int `json:"skipped,omitempty"`
}

func (c lineCounts) String() string {
	return count(c.Messages, "message") + ", " + count(c.Destinations, "destination") + " and " + count(c.Subscriptions, "subscription")
}

// progress tells how many lines and bytes have passed.
type progress struct {
	to    io.Writer
	told  time.Time
	lines int
	bytes size
}

func (p *progress) add(line []byte) {
	p.lines, p.bytes = p.lines+1, p.bytes+size(len(line)+1)
	if now := time.Now(); now.Sub(p.told) >= progressInterval {
		p.told = now
		fmt.Fprintf(p.to, "%s, %s so far\n", count(p.lines, "line"), p.bytes)
	}
}

func scanLines(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	return lines
}

// lastLine is the end of an export, or why it broke off.
type lastLine struct {
	End   *lineCounts
	Error string
}

type exportCommand struct {
	File        string   `arg:"" optional:"" help:"Where to write; standard output without it. It appears only once it is complete."`
	Destination string   `placeholder:"NAME" help:"Only this destination or pattern, such as orders.> or topic://news."`
	Yes         bool     `short:"y" help:"Replace the file without asking."`
	API         apiFlags `embed:""`
}

func (c *exportCommand) Run(ctx context.Context, stdio Stdio) error {
	if c.File == "" || c.File == "-" {
		counts, err := c.copyTo(ctx, stdio.Out, stdio.Err)
		if err != nil {
			return err
		}
		return c.API.show(stdio.Err, counts, func(r *report) { r.line("Exported %s.", counts) })
	}
	if info, err := os.Stat(c.File); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; without a file, the export goes to standard output", c.File)
	} else if err == nil && !c.Yes && !confirm(ctx, stdio, cell("Replace "+c.File+"?")) {
		return errors.New("nothing was written; --yes replaces the file without asking")
	}
	partial, err := os.CreateTemp(filepath.Dir(c.File), filepath.Base(c.File)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	counts, err := c.copyTo(ctx, partial, stdio.Err)
	if err = errors.Join(err, partial.Sync(), partial.Close()); err == nil {
		err = os.Rename(partial.Name(), c.File)
	}
	if err != nil {
		return err
	}
	return c.API.show(stdio.Out, counts, func(r *report) { r.line("Exported %s to %s.", counts, c.File) })
}

func (c *exportCommand) copyTo(ctx context.Context, file, notices io.Writer) (lineCounts, error) {
	stream, err := c.API.open(ctx, http.MethodGet, "export", query("destination", c.Destination), nil)
	if err != nil {
		return lineCounts{}, err
	}
	defer stream.Close()
	out, lines, p := bufio.NewWriter(file), scanLines(stream), progress{to: notices, told: time.Now()}
	var last lastLine
	for terminal := isTerminal(file); lines.Scan(); {
		line := lines.Bytes()
		if bytes.HasPrefix(line, []byte(`{"e`)) && json.Unmarshal(line, &last) == nil && last.Error != "" {
			break
		}
		if terminal {
			err = printJSON(out, json.RawMessage(line))
		} else {
			_, err = fmt.Fprintf(out, "%s\n", line)
		}
		if p.add(line); err != nil {
			return lineCounts{}, err
		}
	}
	if last.End == nil {
		reason := choose(lines.Err() == nil, "the broker sent no more", fmt.Sprint(lines.Err()))
		return lineCounts{}, fmt.Errorf("the export broke off after %s: %s", count(p.lines, "line"), choose(last.Error != "", last.Error, reason))
	}
	return *last.End, out.Flush()
}

type importCommand struct {
	File        string   `arg:"" optional:"" help:"An export; standard input without it."`
	Destination string   `placeholder:"NAME" help:"Only this destination or pattern, such as orders.> or topic://news."`
	Duplicates  bool     `help:"Add a message even if its place already has one with its id."`
	FromLine    uint     `default:"1" placeholder:"N" help:"Start at this line, to go on after an error."`
	API         apiFlags `embed:""`
}

func (c *importCommand) Run(ctx context.Context, stdio Stdio) error {
	in := stdio.In
	if c.File != "" && c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	// A goroutine, so that an interrupt need not wait for input.
	reader, writer := io.Pipe()
	defer reader.Close()
	defer context.AfterFunc(ctx, func() { writer.CloseWithError(errInterrupted) })()
	go func() {
		_, err := io.Copy(writer, transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
		writer.CloseWithError(err)
	}()
	total, ended, err := c.send(ctx, scanLines(reader), &progress{to: stdio.Err, told: time.Now()})
	if err != nil {
		return fmt.Errorf("%w\nTo go on, give --from-line and the first line that is not imported", err)
	}
	if !ended {
		fmt.Fprintln(stdio.Err, `weirmq: there is no "end" line, so if this is an export, it was cut short`)
	}
	return c.API.show(stdio.Out, total, func(r *report) {
		if r.line("Imported %s.", total); total.Skipped > 0 {
			r.line("Skipped %s that the broker already has.", count(total.Skipped, "message"))
		}
	})
}

// send passes the lines on in chunks, and reports whether the last was an export's end.
func (c *importCommand) send(ctx context.Context, lines *bufio.Scanner, p *progress) (total lineCounts, ended bool, err error) {
	var chunk []byte
	first, run := max(int(c.FromLine), 1), rand.Text()
	flush := func(next int) error {
		var counts lineCounts
		parameters := query("firstLine", strconv.Itoa(first), "destination", c.Destination, "run", choose(c.Duplicates, "", run), "duplicates", choose(c.Duplicates, "true", ""))
		if _, err := c.API.call(ctx, http.MethodPost, "import", parameters, chunk, &counts); err != nil {
			return fmt.Errorf("importing from line %d on: %w", first, err)
		}
		total = lineCounts{total.Destinations + counts.Destinations, total.Subscriptions + counts.Subscriptions, total.Messages + counts.Messages, total.Skipped + counts.Skipped}
		chunk, first = chunk[:0], next
		return nil
	}
	number := 1
	for ; lines.Scan(); number++ {
		line := lines.Bytes()
		if number < first {
			continue
		}
		if len(chunk) > 0 && len(chunk)+len(line) > importChunk {
			if err := flush(number); err != nil {
				return total, false, err
			}
		}
		if len(bytes.TrimSpace(line)) > 0 {
			var last lastLine
			ended = bytes.Contains(line, []byte(`"end"`)) && json.Unmarshal(line, &last) == nil && last.End != nil
		}
		chunk = append(append(chunk, line...), '\n')
		p.add(line)
	}
	if err := flush(number); err != nil {
		return total, false, err
	}
	if err = lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("over the limit of %d bytes in a line", maxLine)
	}
	if err != nil {
		return total, false, fmt.Errorf("line %d: %w (the lines before it are imported)", number, err)
	}
	return total, ended, nil
}
