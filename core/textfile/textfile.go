// Package textfile reads files as people save them: with CRLF, a byte-order mark or in UTF-16, and as YAML or JSON.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Read returns a file's text as Decode gives it, and refuses a file of more than limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // the operator names the file
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s: the file is larger than the limit of %d bytes", path, limit)
	}
	text, err := Decode(data)
	var bad *EncodingError
	if errors.As(err, &bad) {
		return nil, fmt.Errorf("%s:%d: %w", path, bad.Line, err)
	}
	return text, err
}

// EncodingError reports bytes that are no text in any encoding that Decode knows.
type EncodingError struct{ Line int }

func (*EncodingError) Error() string {
	return "this line is neither UTF-8 nor UTF-16 text; save the file as UTF-8"
}

// Decode returns UTF-8 with LF line ends and no byte-order mark. Lines keep their numbers.
func Decode(data []byte) ([]byte, error) {
	if order, wide := byteOrder(data); wide {
		text, err := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, &EncodingError{Line: 1 + bytes.Count(text, []byte("\n"))}
		}
		data = text
	}
	text, number := make([]byte, 0, len(data)), 0
	for line := range bytes.Lines(unixLineEnds(data)) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, &EncodingError{Line: number}
		}
		// Files that were joined end to end have a mark at the start of each part.
		text = append(text, bytes.TrimLeft(line, bom)...)
	}
	return text, nil
}

const bom = "\uFEFF"

// byteOrder knows UTF-16 by its mark or, without one, by the zero byte of an ASCII first character.
func byteOrder(data []byte) (order unicode.Endianness, wide bool) {
	switch {
	case len(data) < 2:
		return order, false
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return order, false
}

// unixLineEnds also takes CR CR LF, which a second conversion to Windows line ends leaves, as one.
func unixLineEnds(data []byte) []byte {
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	for _, end := range []string{"\r\r\n", "\r\n", "\r"} {
		data = bytes.ReplaceAll(data, []byte(end), []byte("\n"))
	}
	return data
}
