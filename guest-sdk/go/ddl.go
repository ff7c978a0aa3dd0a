package wasmill

import (
	"strconv"
	"strings"
)

// parser reads the host's canonical DDL, and sql tags.
type parser struct{ rest string }

func parseColumns(ddl string) *dataType { return (&parser{ddl}).fields("") }

func (p *parser) eat(symbol string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " "), symbol)
	return found
}

func (p *parser) word() string {
	if p.eat("`") {
		var name string
		name, p.rest, _ = strings.Cut(p.rest, "`")
		if strings.HasPrefix(p.rest, "`") {
			return name + "`" + p.word()
		}
		return name
	}
	end := strings.IndexAny(p.rest+" ", " :,<>()")
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return word
}

func (p *parser) fields(path string) *dataType {
	t := &dataType{kind: structType, path: path}
	for more := p.rest != "" && p.rest[0] != '>'; more; more = p.eat(",") {
		name := p.word()
		p.eat(":")
		t.names = append(t.names, name)
		t.children = append(t.children, p.dataType(strings.TrimPrefix(path+"."+name, ".")))
	}
	return t
}

// dataType is nil for a type that it does not know.
func (p *parser) dataType(path string) *dataType {
	name := p.word()
	if name == "INTERVAL" {
		name = strings.Join([]string{name, p.word(), p.word(), p.word()}, " ")
	}
	t := &dataType{path: path, precision: 38, scale: 18}
	for kinds[t.kind].name != name {
		if t.kind++; t.kind > structType {
			return nil
		}
	}
	if p.eat("(") {
		t.precision, _ = strconv.Atoi(p.word())
		p.eat(",")
		t.scale, _ = strconv.Atoi(p.word())
		p.eat(")")
	}
	if p.eat("<") {
		if t.kind == structType {
			t = p.fields(path)
		}
		for more := t.kind != structType; more; more = p.eat(",") {
			t.children = append(t.children, p.dataType(path+"[]"))
		}
		p.eat(">")
	}
	return t
}
