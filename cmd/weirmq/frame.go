package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// maxFrameSize bounds a line of input and a frame from the broker, whose own limit is usually lower.
const maxFrameSize = 1 << 30

var (
	escapeHeader   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, ":", `\c`)
	unescapeHeader = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\c`, ":")

	errNotSTOMP = errors.New("the answer is not STOMP; check the port, and whether it needs --tls")
)

// frame is a STOMP 1.2 frame.
type frame struct {
	command string
	headers map[string]string
	body    []byte
}

// writeTo leaves any error for the writer's Flush to report.
func (f frame) writeTo(w *bufio.Writer) {
	fmt.Fprintln(w, f.command)
	for name, value := range f.headers {
		if f.command != "CONNECT" {
			name, value = escapeHeader.Replace(name), escapeHeader.Replace(value)
		}
		fmt.Fprintf(w, "%s:%s\n", name, value)
	}
	fmt.Fprintf(w, "\n%s\x00", f.body)
}

// frameReader reads what a broker sends.
type frameReader struct {
	limited io.LimitedReader
	in      *bufio.Reader
}

func newFrameReader(r io.Reader) *frameReader {
	f := &frameReader{limited: io.LimitedReader{R: r}}
	f.in = bufio.NewReaderSize(&f.limited, 64<<10)
	return f
}

func (r *frameReader) read() (frame, error) {
	r.limited.N = maxFrameSize
	f, err := r.readHead()
	if err == nil {
		f.body, err = r.readBody(f.headers["content-length"])
	}
	if err != nil && r.limited.N <= 0 {
		err = fmt.Errorf("a frame is over the limit of %d bytes", maxFrameSize)
	}
	return f, err
}

func (r *frameReader) readHead() (frame, error) {
	f := frame{headers: map[string]string{}}
	for {
		// Another protocol's greeting may never come to a line end.
		if first, err := r.in.Peek(1); err == nil && f.command == "" && !strings.Contains("\r\nCEMR", string(first)) {
			return f, errNotSTOMP
		}
		line, err := r.in.ReadString('\n')
		if err != nil {
			return f, err
		}
		line = strings.TrimRight(line, "\r\n")
		switch name, value, ok := strings.Cut(line, ":"); {
		case f.command == "":
			f.command = line // still empty after a heart-beat
		case line == "":
			return f, nil
		case !ok:
			return f, errNotSTOMP
		default:
			name = unescapeHeader.Replace(name)
			if _, repeated := f.headers[name]; !repeated {
				f.headers[name] = unescapeHeader.Replace(value)
			}
		}
	}
}

func (r *frameReader) readBody(contentLength string) ([]byte, error) {
	if contentLength == "" {
		body, err := r.in.ReadBytes(0)
		return bytes.TrimSuffix(body, []byte{0}), err
	}
	length, err := strconv.ParseUint(contentLength, 10, 31)
	if err != nil {
		return nil, errNotSTOMP
	}
	var body bytes.Buffer
	if _, err := io.CopyN(&body, r.in, int64(length)+1); err != nil {
		return nil, err
	}
	if body.Bytes()[length] != 0 {
		return nil, errNotSTOMP
	}
	return body.Bytes()[:length], nil
}
