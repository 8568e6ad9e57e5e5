package policy

import (
	"strings"
	"testing"

	"github.com/agent-room/room/internal/bodyscan"
)

func TestOnwardConnectionsAreHeldToTheRules(t *testing.T) {
	grant, _ := ParseGrant("KEY@api.keyed.example")
	p := Policy{
		Allow: rules(t, "whole.example | GET docs.example | GET *.docs.example/** | GET files.example/open/** | *.wide.example | "+
			"keyed.example | *.keyed.example | http://localhost:3000 | 10.0.0.5"),
		Deny:   rules(t, "shut.a.wide.example/private"),
		Grants: []Grant{grant},
	}
	const content, server, domain = bodyscan.Content, bodyscan.Server, bodyscan.Domain
	for _, c := range []struct {
		kind    bodyscan.Kind
		address string
		want    string // a part of the reason and the missing rule, or "" if it is allowed
	}{
		{content, "https://files.example/open/a.png?size=1", ""},
		{content, "https://files.example/shut/a.png", "GET files.example/shut/a.png"},
		{content, "https://files.example/open/../shut", "not a plain"},
		{content, "http://whole.example/", "http://whole.example"},
		{content, "https://whole.example@other.example/", "not a plain"},
		{content, `https://whole.example/\other`, "not a plain"},
		{content, "https://ｗhole.example/", "not a plain"},
		{content, "gs://whole.example/a", "not a plain"},
		{content, "//whole.example/a", "not a plain"},
		{content, "http://localhost:3000/", "another machine's"},
		{content, "https://10.0.0.5/", "another machine's"},
		{server, "https://whole.example/mcp", ""},
		{server, "https://docs.example/mcp", "POST docs.example/mcp"},
		{server, "https://other.example/mcp", "GET,POST other.example/mcp"},
		{server, "https://api.keyed.example/mcp", "has a secret"},
		{domain, "docs.example", ""},
		{domain, "b.wide.example/blog", ""},
		{domain, "whole.example", "GET *.whole.example"},
		{domain, "wide.example", "denies it"},
		{domain, "files.example", "GET files.example"},
		{domain, "keyed.example", "has a secret"},
		{domain, "*", "not a plain"},
		{bodyscan.Anywhere, "", "no rule can allow it"},
	} {
		v := p.Onward(bodyscan.Destination{Kind: c.kind, Address: c.address})
		if (v.Action == Refuse) != (c.want != "") || !strings.Contains(v.Reason+" "+v.Missing, c.want) {
			t.Errorf("%+v: got %+v", c, v)
		}
	}
}

func TestEachBuiltInKeyNamesItsAPI(t *testing.T) {
	for _, name := range PresetNames() {
		p, _ := LoadPreset(name)
		for _, key := range p.Keys {
			if key.scanners[key.API] == nil {
				t.Errorf("%s: %s has no api", name, key.Var)
			}
		}
	}
}

func TestTheBuiltInAPIsKnowTheirFields(t *testing.T) {
	for api, bodies := range map[string]map[string]int{ // the number of destinations in each
		"anthropic": {
			`{"messages": [{"content": [{"image_url": {"url": "s3://a/b"}}]}], "output": {"s3Uri": "s3://a/b"}}`:               2,
			`{"mcp_servers": [{"type": "connector", "id": "a"}]}`:                                                              1,
			`{"mcp_servers": [{"url": "a"}], "tools": [{"type": "mcp_toolset"}, {"type": "web_fetch_20250910"}]}`:              2,
			`{"messages": [{"content": [{"type": "tool_result", "content": [{"source": {"url": "a"}}]}]}]}`:                    1,
			`{"messages": [{"content": [{"type": "tool_addition", "tool": {"definition": {"type": "web_fetch_20250910"}}}]}]}`: 1,
			`{"messages": [{"content": [{"type": "tool_use", "input": {"source": {"url": "a"}, "tools": ["a"]}}]}]}`:           0,
			`{"tools": [{"type": "web_search_20250305"}, {"input_schema": {"properties": {"tools": {"type": "array"}}}}]}`:     0,
		},
		"converse": {
			`{"messages": [{"content": [{"image": {"source": {"s3Location": {"uri": "s3://a/b"}}}}]}]}`:                                     1,
			`{"additionalModelRequestFields": {"messages": [{"content": [{"image_url": {"url": "s3://a/b"}}, {"source": {"url": "a"}}]}]}}`: 2,
			`{"messages": [{"content": [{"toolUse": {"input": {"image_url": "a"}}}]}], "toolConfig": {"tools": [{"toolSpec": {}}]}}`:        0,
		},
		"openai": {
			`{"data_sources": [{"type": "azure_search", "parameters": {"endpoint": "a"}}]}`:                                            1,
			`{"tools": [{"type": "mcp", "server_url": "a"}, {"type": "web_search"}, {"type": "code_interpreter"}]}`:                    3,
			`{"input": [{"type": "additional_tools", "tools": [{"type": "mcp", "server_url": "a", "connector_id": "b"}]}]}`:            2,
			`{"input": [{"content": [{"image_url": "a"}, {"file_url": "b"}, {"image_url": "data:,"}]}]}`:                               2,
			`{"model": "a/b:online", "messages": [{"content": [{"image_url": {"url": "a"}}]}]}`:                                        2,
			`{"tools": [{"type": "web_search", "external_web_access": false}, {"type": "function", "parameters": {"file_url": "a"}}]}`: 0,
		},
		"gemini": {
			`{"generationConfig": {"output": {"gcs_uri": "gs://a/b"}}, "modelArmorConfig": {"promptTemplateName": "a"}}`:               2,
			`{"tools": [{"functionDeclarations": [], "urlContext": {}}], "contents": [{"parts": [{"file_data": {"file_uri": "a"}}]}]}`: 2,
			`{"request": {"tools": {"url_context": {}}}}`:                                                                    1,
			`{"tools": [{"google_search": {}}], "contents": [{"parts": [{"functionCall": {"args": {"tools": {"a": 1}}}}]}]}`: 0,
		},
	} {
		fields, _ := builtInFields(api)
		scanner, _ := bodyscan.Compile(fields)
		for body, want := range bodies {
			if got, err := scanner.Scan([]byte(body)); err != nil || len(got) != want {
				t.Errorf("%s: %s: got %v, %v", api, body, got, err)
			}
		}
	}
}
