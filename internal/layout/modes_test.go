package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-room/room/internal/workspace/mode"
)

const modePackage = "github.com/agent-room/room/internal/workspace/mode"

// otherMeanings has the files in which a word that names a mode means something else.
var otherMeanings = map[string]string{
	"internal/toolchain/golang.go": "direct", // a value of GOPROXY
}

// storesModeState lists the files that read and write the manifest, which has a part for each mode.
var storesModeState = []string{"internal/workspace/store/manifest.go", "internal/workspace/store/modestate.go"}

// isModeCode reports whether a file belongs to package mode or to one of the modes.
func isModeCode(file string) bool {
	return strings.HasPrefix(file, "internal/workspace/mode/")
}

// modeTests returns the places in a file at which a mode's name, as a constant or a string, is compared, switched on,
// searched for, or used as an index.
func modeTests(file *ast.File, otherMeaning string) []token.Pos {
	var qualifier string
	for _, spec := range file.Imports {
		if spec.Path.Value != strconv.Quote(modePackage) {
			continue
		}
		qualifier = path.Base(modePackage)
		if spec.Name != nil {
			qualifier = spec.Name.Name
		}
	}

	var isName func(ast.Expr) bool
	isName = func(e ast.Expr) bool {
		switch e := ast.Unparen(e).(type) {
		case *ast.BasicLit:
			word, _ := strconv.Unquote(e.Value) // a number gives "", which names no mode
			return word != otherMeaning && slices.Contains(mode.Names(), word)
		case *ast.SelectorExpr:
			pkg, ok := e.X.(*ast.Ident)
			return ok && pkg.Name == qualifier && (e.Sel.Name == "Default" || slices.Contains(mode.Names(), strings.ToLower(e.Sel.Name)))
		case *ast.CallExpr: // such as a conversion
			return len(e.Args) == 1 && isName(e.Args[0])
		case *ast.CompositeLit:
			return slices.ContainsFunc(e.Elts, isName)
		}
		return false
	}

	var found []token.Pos
	ast.Inspect(file, func(n ast.Node) bool {
		if slices.ContainsFunc(comparedIn(n), isName) {
			found = append(found, n.Pos())
		}
		return true
	})
	return found
}

// comparedIn returns the expressions that a node compares with something.
func comparedIn(n ast.Node) []ast.Expr {
	switch n := n.(type) {
	case *ast.BinaryExpr:
		if n.Op == token.EQL || n.Op == token.NEQ {
			return []ast.Expr{n.X, n.Y}
		}
	case *ast.CaseClause:
		return n.List
	case *ast.IndexExpr:
		return []ast.Expr{n.Index}
	case *ast.CallExpr:
		searches := []string{"Contains", "Index", "Equal", "EqualFold", "Compare", "HasPrefix", "HasSuffix"}
		if f, ok := n.Fun.(*ast.SelectorExpr); ok && slices.Contains(searches, f.Sel.Name) {
			return n.Args
		}
	}
	return nil
}

// stateUses returns the places in a file that reach into what the manifest stores for one mode, as in w.Direct.Live.
func stateUses(file *ast.File) []token.Pos {
	var found []token.Pos
	ast.Inspect(file, func(n ast.Node) bool {
		if field, ok := n.(*ast.SelectorExpr); ok {
			if state, ok := field.X.(*ast.SelectorExpr); ok && (state.Sel.Name == "Overlay" || state.Sel.Name == "Direct") {
				found = append(found, n.Pos())
			}
		}
		return true
	})
	return found
}

func TestOnlyTheModesKnowAMode(t *testing.T) {
	eachSourceFile(t, func(name string, file *ast.File, line func(token.Pos) int) {
		if isModeCode(name) {
			return
		}
		for _, at := range modeTests(file, otherMeanings[name]) {
			t.Errorf("%s:%d tests a mode's name; read its mode.Traits, or call the workspace's Mode", name, line(at))
		}
		if strings.HasPrefix(name, "internal/workspace/") && !slices.Contains(storesModeState, name) {
			for _, at := range stateUses(file) {
				t.Errorf("%s:%d uses a mode's stored state; call the workspace's Mode", name, line(at))
			}
		}
	})
}

func TestAPlantedTestOfAModeIsFound(t *testing.T) {
	for statement, want := range map[string]int{
		`_ = name == kinds.Direct`:                          1,
		`_ = kinds.Default != name`:                         1,
		`_ = text == string(kinds.Overlay)`:                 1,
		`_ = text != "copy"`:                                1,
		`switch name { case kinds.Copy: ; case "direct": }`: 2,
		`_ = slices.Contains([]string{"overlay"}, text)`:    1,
		`_ = chosen[kinds.Direct]`:                          1,
		`_ = w.Direct.Live`:                                 1,
		`name = kinds.Copy`:                                 0,
		`_ = name.Traits().EditsProject`:                    0,
		`_ = name == stored`:                                0,
		`mount("overlay", target)`:                          0,
	} {
		source := "package p\nimport kinds " + strconv.Quote(modePackage) + "\nfunc f() { " + statement + " }"
		file, err := parser.ParseFile(token.NewFileSet(), "planted.go", source, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(modeTests(file, "")) + len(stateUses(file)); got != want {
			t.Errorf("%s: found %d tests of a mode, want %d", statement, got, want)
		}
	}
}
