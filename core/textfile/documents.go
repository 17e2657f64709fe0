package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxValues bounds the keys and values that a YAML or JSON file spells out.
	MaxValues = 250_000
	// maxSearched is the largest file that is parsed again and again to find the line of a mistake.
	maxSearched = 256 << 10
)

// SyntaxError is the reason why a file could not be read as YAML or JSON.
type SyntaxError struct {
	Line    int
	Message string
}

func (e *SyntaxError) Error() string { return e.Message }

// Documents yields the root of each YAML document or JSON value that is not blank, with its aliases
// unexpanded. An error is the last thing yielded. text is as Decode gives it.
func Documents(text []byte) iter.Seq2[*yaml.Node, *SyntaxError] {
	return func(yield func(*yaml.Node, *SyntaxError) bool) {
		if refusal := tooCostly(text); refusal != nil {
			yield(nil, refusal)
			return
		}
		visit := func(root *yaml.Node) bool { return root.ShortTag() == "!!null" || yield(root, nil) }
		// YAML lacks some of JSON's escapes, and has no way to read the values that jq prints one after another.
		asJSON := checkJSON(text)
		if asJSON == nil {
			readJSON(text, visit)
		} else if err := readYAML(text, visit); err != nil {
			yield(nil, explain(text, err, asJSON))
		}
	}
}

// tooCostly looks at the bare text, since the YAML library builds a whole document's tree before anything can be counted.
func tooCostly(text []byte) *SyntaxError {
	separators := 0
	for _, separator := range []string{"\n", "\u0085", "\u2028", "\u2029", ",", "[", "{", ": ", "- ", "? "} {
		separators += bytes.Count(text, []byte(separator))
	}
	if separators > 2*MaxValues {
		return &SyntaxError{1, fmt.Sprintf("the file has more than the limit of %d values", MaxValues)}
	}
	// The library copies a directive's text into every value that uses it.
	if bytes.Contains(text, []byte("%TAG")) {
		if at := regexp.MustCompile(`(?m)(?:^|[\x{85}\x{2028}\x{2029}])%TAG`).FindIndex(text); at != nil {
			return &SyntaxError{lineAt(text, at[0]), "a %TAG directive has no meaning here; remove it"}
		}
	}
	return nil
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }

func readYAML(text []byte, visit func(*yaml.Node) bool) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !visit(document.Content[0]) {
			return nil
		}
	}
}

// checkJSON returns nil for a run of JSON values that begins with an object. For a text that does not begin like one, the line is 0.
func checkJSON(text []byte) *SyntaxError {
	if !regexp.MustCompile(`^\s*\{\s*"`).Match(text) {
		return &SyntaxError{}
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		start := int(decoder.InputOffset())
		err := decoder.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			// A decoder's own offsets leave out the space between values.
			end := len(bytes.TrimRight(text, " \t\n"))
			if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[start:end], new(json.RawMessage))); ok {
				end = min(end, start+int(bad.Offset))
			}
			return &SyntaxError{lineAt(text, max(end-1, 0)), err.Error()}
		}
	}
}

// readJSON takes a text that checkJSON has passed.
func readJSON(text []byte, visit func(*yaml.Node) bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var open []*yaml.Node
	line, counted := 1, int64(0)
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		line, counted = line+bytes.Count(text[counted:decoder.InputOffset()], []byte("\n")), decoder.InputOffset()
		node := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch token {
		case json.Delim('{'):
			node.Kind = yaml.MappingNode
		case json.Delim('['):
			node.Kind = yaml.SequenceNode
		case json.Delim('}'), json.Delim(']'):
			node, open = open[len(open)-1], open[:len(open)-1]
		case nil:
			node.Value = "null"
		default:
			node.Value = fmt.Sprint(token)
			if _, quoted := token.(string); quoted {
				node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
			}
		}
		switch {
		case token == json.Delim('{') || token == json.Delim('['):
			open = append(open, node)
		case len(open) > 0:
			open[len(open)-1].Content = append(open[len(open)-1].Content, node)
		case !visit(node):
			return
		}
	}
}

// explain goes by whichever of the two parsers got further.
func explain(text []byte, err error, asJSON *SyntaxError) *SyntaxError {
	parts := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	line, message := max(line, 1), parts[2]
	if len(text) <= maxSearched {
		line = firstFailingLine(text, err)
	}
	if asJSON.Line >= line {
		line, message = asJSON.Line, asJSON.Message
	} else if at, cause := pasted(text, line); at > 0 && asJSON.Line == 0 {
		line, message = at, cause
	}
	return &SyntaxError{line, "not valid YAML or JSON: " + message}
}

// firstFailingLine finds how much of the text it takes to get the error. The library names the line
// where the block around a mistake begins, or the one before that, or none.
func firstFailingLine(text []byte, failure error) int {
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends)-1, func(i int) bool {
		err := readYAML(text[:ends[i]], func(*yaml.Node) bool { return true })
		return err != nil && err.Error() == failure.Error()
	})
}

// pasted looks in that line and the one before it for what copying from a web page leaves behind.
func pasted(text []byte, line int) (at int, cause string) {
	number := 0
	for content := range strings.Lines(string(text)) {
		rest := strings.TrimLeft(content, " \t\u00a0")
		switch number++; {
		case number != line-1 && number != line:
		case strings.ContainsAny(content[:len(content)-len(rest)], "\t\u00a0"):
			at, cause = number, "the line is indented with a tab or a no-break space; YAML takes plain spaces only"
		case strings.Contains(rest, ":\u00a0") || strings.HasPrefix(rest, "-\u00a0"):
			return number, "the line has a no-break space where YAML takes a plain one"
		case strings.HasPrefix(content, "```"):
			at, cause = number, "the line is a Markdown fence; remove it"
		}
	}
	return at, cause
}
