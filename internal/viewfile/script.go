package viewfile

import (
	"errors"
	"math"
	"regexp"
	"strings"

	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/file"
	"github.com/dop251/goja/parser"
	"github.com/dop251/goja/token"

	"github.com/actorview/actorview/internal/raw"
)

// script turns the syntax tree of JavaScript, of which JSON is a part, into values.
type script struct {
	program *ast.Program
	// firstLine is the line of the file on which the text begins.
	firstLine int
}

var (
	literalStart = regexp.MustCompile(`^(\s|//.*|/\*(?s:.*?)\*/)*([{\["]|$)`)
	lastStop     = regexp.MustCompile(`;(\s*(//.*\s*)*)$`)
)

// scriptValues reads literals, or else the statements with which mongosh would store them.
func scriptValues(text string) (values []node, err error) {
	if literalStart.MatchString(text) {
		list, err := literals(withCommas(text), 1)
		return list.children, err
	}
	s, err := parseScript(text, 1, 0)
	if err != nil {
		return nil, err
	}
	for _, statement := range s.program.Body {
		stored, err := s.stored(statement)
		if err != nil {
			return nil, err
		} else if stored == nil {
			continue
		}
		v, err := s.value(stored, 0)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, nil
}

func scriptValue(text string, firstLine int) (node, error) {
	list, err := literals(text, firstLine)
	if err != nil {
		return node{}, err
	} else if len(list.children) != 1 {
		return node{}, errorAt(firstLine, "one value is wanted, and there are %d", len(list.children))
	}
	return list.children[0], nil
}

// literals reads values with commas between them. At the start of a statement, a brace would open a block.
func literals(text string, firstLine int) (node, error) {
	if end := strings.LastIndexByte(text, ';'); end >= 0 {
		text = text[:end] + lastStop.ReplaceAllString(text[end:], "$1")
	}
	s, err := parseScript("["+text+"\n]", firstLine, 1)
	if err != nil {
		return node{}, err
	}
	if statement, ok := s.program.Body[0].(*ast.ExpressionStatement); ok && len(s.program.Body) == 1 {
		if list, ok := statement.Expression.(*ast.ArrayLiteral); ok {
			return s.value(list, -1)
		}
	}
	return node{}, errorAt(0, "a ] has no [ before it")
}

// withCommas separates documents that each begin a line, as mongoexport writes them.
// Only a template string or a comment can hold the start of a line.
func withCommas(text string) string {
	var separated strings.Builder
	closed, inTemplate := false, false
	for line := range strings.Lines(text) {
		if closed && !inTemplate && line[0] == '{' {
			separated.WriteByte(',')
		}
		separated.WriteString(line)
		if code := strings.TrimSpace(line); code != "" && !strings.HasPrefix(code, "//") {
			closed = strings.HasSuffix(code, "}")
			inTemplate = inTemplate != (strings.Count(code, "`")%2 == 1)
		}
	}
	return separated.String()
}

// parseScript takes the number of lines that the caller added at the end.
func parseScript(text string, firstLine, addedLines int) (script, error) {
	program, err := parser.ParseFile(nil, "", text, parser.IgnoreRegExpErrors, parser.WithDisableSourceMaps)
	if err == nil {
		return script{program, firstLine}, nil
	}
	list, ok := errors.AsType[parser.ErrorList](err)
	if !ok {
		return script{}, errorAt(0, "%v", err)
	}
	lines, at := strings.Split(text, "\n"), list[0].File.Position(list[0].Offset).Line
	line := firstLine + min(at, len(lines)-addedLines) - 1
	switch {
	case strings.Contains(list[0].Message, "nesting depth"):
		return script{}, errTooDeep(line)
	case at > len(lines)-addedLines || strings.Contains(list[0].Message, "end of input"):
		return script{}, errorAt(line, "the text ends while a bracket, a brace or a comment is open")
	}
	return script{}, errorAt(line, "%s: %s", strings.ToLower(list[0].Message[:1])+list[0].Message[1:], syntaxRemedy(list[0].Message, lines[at-1]))
}

func syntaxRemedy(message, line string) string {
	switch {
	case strings.ContainsAny(line, "“”‘’"):
		return `write straight quotes (" or ') in place of curly ones`
	case strings.HasPrefix(strings.TrimLeft(line, "[ \t"), "#"):
		return "a comment starts with // here; # is for files named .yaml"
	case strings.HasSuffix(message, "token ."):
		return `put a dotted key in quotes, as in "a.b"`
	}
	return "look for a missing comma, quote or bracket here or just before"
}

func (s script) line(at file.Idx) int {
	return s.firstLine - 1 + s.program.File.Position(int(at)-s.program.File.Base()).Line
}

// stored returns the expression that a statement would store, or nil if it does no harm and stores none.
func (s script) stored(statement ast.Statement) (ast.Expression, error) {
	line := s.line(statement.Idx0())
	switch statement := statement.(type) {
	case *ast.EmptyStatement:
		return nil, nil
	case *ast.ExpressionStatement:
		switch e := statement.Expression.(type) {
		case *ast.AssignExpression:
			if dottedName(e.Left) == "module.exports" {
				return e.Right, nil
			}
		case *ast.CallExpression:
			switch name := dottedName(e.Callee); {
			case name == "use":
				return nil, nil
			case (strings.HasSuffix(name, ".insertOne") || strings.HasSuffix(name, ".insertMany")) && len(e.ArgumentList) > 0:
				return e.ArgumentList[0], nil
			case strings.Contains(name, ".aggregate") || strings.HasSuffix(name, ".createView"):
				return nil, errBarePipeline(line)
			}
		}
	}
	return nil, errorAt(line, "the file is never run, so it can hold only views, or calls of insertOne and insertMany with them; write %s", viewOutline)
}

// dottedName spells a chain of names, and leaves out any other link.
func dottedName(e ast.Expression) (name string) {
	for range MaxDepth {
		switch link := e.(type) {
		case *ast.Identifier:
			return link.Name.String() + name
		case *ast.DotExpression:
			e, name = link.Left, "."+link.Identifier.Name.String()+name
		case *ast.CallExpression:
			e = link.Callee
		}
	}
	return name
}

func (s script) value(e ast.Expression, depth int) (node, error) {
	if e, ok := e.(*ast.BinaryExpression); ok { // Its own position would cost a walk to its first term.
		return s.arithmetic(e, depth)
	}
	line := s.line(e.Idx0())
	if depth > MaxDepth {
		return node{}, errTooDeep(line)
	}
	switch e := e.(type) {
	case *ast.ObjectLiteral:
		return s.document(line, e, depth)
	case *ast.ArrayLiteral:
		items, err := s.values(line, e.Value, depth)
		return arrayNode(line, items), err
	case *ast.StringLiteral:
		return stringNode(line, e.Value.String()), nil
	case *ast.TemplateLiteral:
		if e.Tag == nil && len(e.Expressions) == 0 {
			return stringNode(line, e.Elements[0].Parsed.String()), nil
		}
	case *ast.BooleanLiteral:
		return scalarNode(line, raw.Value(e.Value)), nil
	case *ast.NullLiteral:
		return nullNode(line), nil
	case *ast.NumberLiteral:
		switch n := e.Value.(type) {
		case int64:
			return literalNode(line, e.Literal, float64(n))
		case float64:
			return literalNode(line, e.Literal, n)
		}
		return construct(line, "Long", []node{stringNode(line, strings.TrimSuffix(e.Literal, "n"))})
	case *ast.RegExpLiteral:
		return construct(line, "RegExp", []node{stringNode(line, e.Pattern), stringNode(line, e.Flags)})
	case *ast.UnaryExpression:
		return s.signed(line, e, depth)
	case *ast.Identifier:
		return identifier(line, e.Name.String())
	case *ast.NewExpression:
		return s.call(line, dottedName(e.Callee), e.ArgumentList, depth)
	case *ast.CallExpression:
		if dottedName(e.Callee) == "Date" {
			return node{}, errorAt(line, "Date(...) without new is the present time as text; write ISODate(...)")
		}
		return s.call(line, dottedName(e.Callee), e.ArgumentList, depth)
	case *ast.DotExpression:
		return identifier(line, dottedName(e))
	}
	return node{}, errNotLiteral(line)
}

func errNotLiteral(line int) error {
	return errorAt(line, "the file is never run, so this expression has no value; write the value itself")
}

func (s script) values(line int, list []ast.Expression, depth int) (items []node, err error) {
	items = make([]node, len(list))
	for i, e := range list {
		if e == nil {
			if i > 0 {
				line = items[i-1].line
			}
			return nil, errorAt(line, "a list has a comma with no value before it; remove the comma")
		}
		if items[i], err = s.value(e, depth+1); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (s script) document(line int, literal *ast.ObjectLiteral, depth int) (node, error) {
	fields := make([]node, 0, len(literal.Value))
	for _, property := range literal.Value {
		nameLine := s.line(property.Idx0())
		keyed, ok := property.(*ast.PropertyKeyed)
		if !ok || keyed.Computed || keyed.Kind != ast.PropertyKindValue {
			return node{}, errorAt(nameLine, "the file is never run, so each field must be written as key: value")
		}
		field, err := s.value(keyed.Value, depth+1)
		if err != nil {
			return node{}, err
		}
		switch key := keyed.Key.(type) {
		case *ast.StringLiteral:
			field.name = key.Value.String()
		case *ast.NumberLiteral:
			field.name = key.Literal
		default:
			return node{}, errNotLiteral(nameLine)
		}
		field.nameLine = nameLine
		fields = append(fields, field)
	}
	return documentNode(line, fields)
}

func (s script) call(line int, name string, list []ast.Expression, depth int) (node, error) {
	// Its digits are meant exactly, though mongosh would round them.
	if len(list) == 1 && (constructors[name] == "$numberLong" || constructors[name] == "$numberDecimal") {
		if number, ok := list[0].(*ast.NumberLiteral); ok {
			if v, err := construct(line, name, []node{stringNode(line, number.Literal)}); err == nil {
				return v, nil
			}
		}
	}
	args, err := s.values(line, list, depth)
	if err != nil {
		return node{}, err
	}
	return construct(line, name, args)
}

func identifier(line int, name string) (node, error) {
	switch name {
	case "undefined":
		return nullNode(line), nil
	case "NaN":
		return numberNode(line, math.NaN()), nil
	case "Infinity":
		return numberNode(line, math.Inf(1)), nil
	case "MinKey", "MaxKey":
		return construct(line, name, nil)
	case "True", "False", "TRUE", "FALSE", "NULL":
		return node{}, errorAt(line, "write %s in place of %s", strings.ToLower(name), name)
	case "None":
		return node{}, errorAt(line, "write null in place of None")
	}
	return node{}, errorAt(line, "the file is never run, so %s has no value; write the value itself, or %[1]q if it is text", name)
}

func (s script) signed(line int, e *ast.UnaryExpression, depth int) (node, error) {
	operand, err := s.value(e.Operand, depth+1)
	if err != nil {
		return node{}, err
	}
	switch f, ok := operand.number(); {
	case ok && e.Operator == token.MINUS:
		return numberNode(line, -f), nil
	case ok && e.Operator == token.PLUS:
		return operand, nil
	}
	return node{}, errNotLiteral(line)
}

// arithmetic folds constants such as 24 * 60 * 60 * 1000.
func (s script) arithmetic(e *ast.BinaryExpression, depth int) (node, error) {
	right, err := s.value(e.Right, depth+1)
	if err != nil {
		return node{}, err
	}
	left, err := s.value(e.Left, depth+1)
	if err != nil {
		return node{}, err
	}
	a, aIsNumber := left.number()
	b, bIsNumber := right.number()
	result, known := map[token.Token]float64{token.PLUS: a + b, token.MINUS: a - b, token.MULTIPLY: a * b, token.SLASH: a / b}[e.Operator]
	switch {
	case !aIsNumber || !bIsNumber || !known:
		return node{}, errNotLiteral(left.line)
	case (e.Operator == token.MINUS || e.Operator == token.SLASH) && looksLikeDate.MatchString(s.program.File.Source()[e.Idx0()-1:e.Idx1()-1]):
		return node{}, errorAt(left.line, `this looks like a date, and would be arithmetic; write it like ISODate("2024-01-31")`)
	}
	return numberNode(left.line, result), nil
}

var looksLikeDate = regexp.MustCompile(`^(\d{4}-\d\d?-\d\d?|\d\d?/\d\d?/\d{4})$`)
