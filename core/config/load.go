package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/kernlet/kernlet/core/textfile"
)

// Limits on a file, far above what a real one needs.
const (
	maxFileSize = 1 << 20
	maxNesting  = 32
	maxTokens   = 100_000
	maxDigits   = 64
	maxProblems = 100
)

// Load reads a file. Its error has one line per problem, each starting with FILE:LINE. Where the
// syntax was sound the config is returned beside the error, so that its plugins can still be checked.
func Load(path string) (*Config, error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse is Load for clean UTF-8 text.
func Parse(filename string, text []byte) (*Config, error) {
	d := &decoder{text: text, places: map[string]hcl.Range{}, whole: hcl.Range{Filename: filename, Start: hcl.InitialPos}}
	if !d.plain() {
		return nil, d.err()
	}
	file, diagnostics := hclsyntax.ParseConfig(text, filename, hcl.InitialPos)
	if d.report(diagnostics) {
		return nil, d.err()
	}
	config := Default()
	d.file(file.Body, config)
	config.Complete()
	for _, problem := range config.Check() {
		d.fail(cmp.Or(d.places[problem.Key], d.places[problem.Other], d.whole), "%v", problem)
	}
	return config, d.err()
}

type decoder struct {
	text     []byte
	whole    hcl.Range
	places   map[string]hcl.Range // by block or block.key
	problems []placed
}

type placed struct {
	where   hcl.Range
	message string
}

func (d *decoder) fail(where hcl.Range, format string, args ...any) {
	d.problems = append(d.problems, placed{where, fmt.Sprintf(format, args...)})
}

func (d *decoder) report(diagnostics hcl.Diagnostics) (failed bool) {
	for _, diagnostic := range diagnostics {
		d.fail(*cmp.Or(diagnostic.Subject, &d.whole), "%s; %s", diagnostic.Summary, diagnostic.Detail)
	}
	return len(diagnostics) > 0
}

func (d *decoder) err() error {
	slices.SortStableFunc(d.problems, func(a, b placed) int { return a.where.Start.Byte - b.where.Start.Byte })
	var errs []error
	for _, p := range d.problems[:min(len(d.problems), maxProblems)] {
		errs = append(errs, fmt.Errorf("%s:%d: %s", p.where.Filename, p.where.Start.Line, p.message))
	}
	if more := len(d.problems) - maxProblems; more > 0 {
		errs = append(errs, fmt.Errorf("%s: and %d more problems", d.whole.Filename, more))
	}
	return errors.Join(errs...)
}

// plain refuses, before the recursive parser sees it, whatever could make parsing or evaluation
// cost more than the file's size: deep nesting, loops and chains of operators.
func (d *decoder) plain() bool {
	tokens := d.tokens()
	if len(tokens) > maxTokens {
		d.fail(tokens[maxTokens].Range, "the file has more than the limit of %d words and signs", maxTokens)
		return false
	}
	depth := 0
	for i, token := range tokens {
		if computes(tokens, i) {
			d.fail(token.Range, "%q starts an expression, but values must be literal; put text in quotes, and write ${ as $${", token.Bytes)
			return false
		}
		switch token.Type {
		case hclsyntax.TokenNumberLit:
			if len(token.Bytes) > maxDigits {
				d.fail(token.Range, "the number is out of range")
				return false
			}
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen:
			if depth++; depth > maxNesting {
				d.fail(token.Range, "nested deeper than the limit of %d", maxNesting)
				return false
			}
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen:
			depth = max(depth-1, 0)
		}
	}
	return true
}

// tokens stops soon after maxTokens, since a token of one byte takes a hundred in memory.
func (d *decoder) tokens() hclsyntax.Tokens {
	for end := 0; ; {
		end = min(end+maxTokens, len(d.text))
		tokens, _ := hclsyntax.LexConfig(d.text[:end], d.whole.Filename, hcl.InitialPos) // the parser repeats these
		if end == len(d.text) || len(tokens) > maxTokens {
			return tokens
		}
	}
}

func computes(tokens hclsyntax.Tokens, i int) bool {
	switch tokens[i].Type {
	case hclsyntax.TokenMinus:
		return i > 0 && tokens[i-1].Type == hclsyntax.TokenNumberLit || tokens[i+1].Type != hclsyntax.TokenNumberLit
	case hclsyntax.TokenOBrack:
		return i > 0 && tokens[i-1].Type == hclsyntax.TokenCBrack
	case hclsyntax.TokenIdent:
		return string(tokens[i].Bytes) == "for" && tokens[i+1].Type != hclsyntax.TokenEqual
	case hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl, hclsyntax.TokenQuestion, hclsyntax.TokenBang, hclsyntax.TokenDot,
		hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash, hclsyntax.TokenPercent,
		hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual,
		hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
		return true
	default:
		return false
	}
}

func (d *decoder) file(body hcl.Body, config *Config) {
	schema := &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "plugin", LabelNames: []string{"kind", "name"}}}}
	targets := map[string]reflect.Value{}
	for block := range config.blocks() {
		schema.Blocks = append(schema.Blocks, hcl.BlockHeaderSchema{Type: block.name})
		targets[block.name] = block.value
	}
	content, diagnostics := body.Content(schema)
	d.report(diagnostics)
	for _, block := range content.Blocks {
		switch {
		case block.Type == "plugin":
			config.Plugins = append(config.Plugins, d.plugin(block))
		case d.first(block.Type, block.DefRange):
			d.block(block.Type, block.Body, targets[block.Type])
		}
	}
}

// first notes where a block stands, and refuses a second one of that name.
func (d *decoder) first(name string, where hcl.Range) bool {
	if earlier, seen := d.places[name]; seen {
		d.fail(where, "%s is already defined on line %d", name, earlier.Start.Line)
		return false
	}
	d.places[name] = where
	return true
}

// block decodes a body's keys into a struct.
func (d *decoder) block(name string, body hcl.Body, target reflect.Value, nested ...hcl.BlockHeaderSchema) {
	schema := &hcl.BodySchema{Blocks: nested}
	for key := range settings(target) {
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: key.name})
	}
	content, diagnostics := body.Content(schema)
	d.report(diagnostics)
	for key := range settings(target) {
		if attribute := content.Attributes[key.name]; attribute != nil {
			d.places[name+"."+key.name] = attribute.NameRange
			d.value(name+"."+key.name, attribute.Expr, key.value)
		}
	}
}
