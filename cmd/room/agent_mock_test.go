//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/websocket"
)

const finalAnswer = "The bug is fixed."

// A vendor plays one turn in each agent's API: it has the agent run a command, and then ends.
type vendor struct {
	command         string
	tool, arguments string     // if set, are called in place of the shell
	calls           []toolCall // if set, are made one after the other

	mu     sync.Mutex
	bodies strings.Builder
}

type toolCall struct{ tool, arguments string }

// results counts the results of tools in a request.
func results(body string) int {
	return len(regexp.MustCompile(`"(tool_result|function_call_output|custom_tool_call_output|functionResponse|tool_call_id)"`).FindAllString(body, -1))
}

// callID gives each call of a turn its own number.
func callID(body string) string { return strconv.Itoa(1 + results(body)) }

func (v *vendor) note(body string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.bodies.WriteString(body + "\n")
}

// heard gives all that the agent has sent.
func (v *vendor) heard() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.bodies.String()
}

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		websocket.Server{Handler: v.openAISocket}.ServeHTTP(w, r)
		return
	}
	data, _ := io.ReadAll(r.Body)
	body, path := string(data), r.URL.Path
	v.note(body)
	var events []string
	switch {
	case strings.HasSuffix(path, "/messages"), strings.HasSuffix(path, ":streamRawPredict"):
		events = v.anthropic(body)
	case strings.HasSuffix(path, "/responses"):
		events = v.openAI(body)
	case strings.HasSuffix(path, "/chat/completions"):
		events = v.chat(body)
	case strings.HasSuffix(path, ":streamGenerateContent"):
		events = []string{v.google(path, body)}
	case strings.HasSuffix(path, ":generateContent"):
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, v.google(path, body))
		return
	case strings.HasSuffix(path, ":loadCodeAssist"):
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"currentTier":{"id":"standard-tier"},"cloudaicompanionProject":"made-up"}`)
		return
	case strings.HasSuffix(path, "/accounts/check"):
		fmt.Fprint(w, `{"accounts":[{"id":"account-1","workspace_backend_origin":"https://chatgpt.com","account_routing_override":"NO_CONSTRAINT"},
			{"id":"account-eu","workspace_backend_origin":"https://eu.chatgpt.com","account_routing_override":"NO_CONSTRAINT"}]}`)
		return
	case strings.HasSuffix(path, "/config/bundle"):
		fmt.Fprint(w, "{}")
		return
	default:
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		var named struct{ Type string }
		if json.Unmarshal([]byte(event), &named) == nil && named.Type != "" {
			fmt.Fprintf(w, "event: %s\n", named.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", event)
		_ = http.NewResponseController(w).Flush()
	}
}

func quoted(s string) string {
	data, _ := json.Marshal(s)
	return string(data)
}

// call gives the shell tool that a request offers and its arguments, or "" if there is none or it has been used.
func (v *vendor) call(body string) (tool, arguments string) {
	offered := regexp.MustCompile(`"name":"(Bash|bash|exec|run_shell_command)"`).FindStringSubmatch(body)
	switch {
	case results(body) < len(v.calls) && strings.Contains(body, `"name":"`+v.calls[0].tool+`"`):
		next := v.calls[results(body)]
		return next.tool, next.arguments
	case offered == nil || results(body) > 0:
		return "", ""
	case v.tool != "":
		return v.tool, v.arguments
	case offered[1] == "exec": // Codex's tool takes JavaScript
		return offered[1], `text(await tools.exec_command({cmd: ` + quoted(v.command) + `, yield_time_ms: 30000}))`
	}
	return offered[1], `{"command":` + quoted(v.command) + `}`
}

func (v *vendor) anthropic(body string) []string {
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"`+finalAnswer+`"}`, "end_turn"
	if tool, arguments := v.call(body); tool != "" {
		block, delta, stop = `{"type":"tool_use","id":"toolu_`+callID(body)+`","name":"`+tool+`","input":{}}`, `{"type":"input_json_delta","partial_json":`+quoted(arguments)+`}`, "tool_use"
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + callID(body) + `","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}}`,
		`{"type":"message_stop"}`,
	}
}

const responseCompleted = `{"type":"response.completed","response":{"id":"resp_1","usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}}`

func (v *vendor) openAI(body string) []string {
	item := `{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"` + finalAnswer + `"}]}`
	added, delta := `{"type":"message","id":"msg_1","role":"assistant","content":[]}`, `{"type":"response.output_text.delta","item_id":"msg_1","delta":"`+finalAnswer+`"}`
	if tool, arguments := v.call(body); tool != "" {
		item = `{"type":"function_call","id":"fc_` + callID(body) + `","call_id":"call_` + callID(body) + `","status":"completed","name":"` + tool + `","arguments":` + quoted(arguments) + `}`
		if tool == "exec" {
			item = `{"type":"custom_tool_call","id":"fc_` + callID(body) + `","call_id":"call_` + callID(body) + `","name":"exec","input":` + quoted(arguments) + `}`
		}
		added, delta = item, `{"type":"response.in_progress"}`
	}
	return []string{
		`{"type":"response.output_item.added","output_index":0,"item":` + added + `}`,
		delta,
		`{"type":"response.output_item.done","output_index":0,"item":` + item + `}`,
		responseCompleted,
	}
}

// On a WebSocket, a request holds only what is new, and the first only warms the connection.
func (v *vendor) openAISocket(socket *websocket.Conn) {
	for all, body := "", ""; websocket.Message.Receive(socket, &body) == nil; {
		v.note(body)
		events := []string{responseCompleted}
		if all += body; !strings.Contains(body, `"generate":false`) {
			events = v.openAI(all)
		}
		for _, event := range events {
			_ = websocket.Message.Send(socket, event)
		}
	}
}

func (v *vendor) chat(body string) []string {
	delta, stop := `{"content":"`+finalAnswer+`"}`, "stop"
	if tool, arguments := v.call(body); tool != "" {
		delta, stop = `{"tool_calls":[{"index":0,"id":"call_1","type":"function","function":{"name":"`+tool+`","arguments":`+quoted(arguments)+`}}]}`, "tool_calls"
	}
	return []string{`{"id":"1","choices":[{"index":0,"delta":` + delta + `,"finish_reason":"` + stop + `"}]}`, "[DONE]"}
}

func (v *vendor) google(path, body string) string {
	part := `{"text":"` + finalAnswer + `"}`
	if tool, arguments := v.call(body); tool != "" {
		part = `{"functionCall":{"name":"` + tool + `","args":` + arguments + `}}`
	} else if strings.Contains(body, `"responseMimeType":"application/json"`) { // it asks which model to use
		part = `{"text":` + quoted(`{"reasoning":"","model_choice":"flash","complexity_reasoning":"","complexity_score":1,"next_speaker":"user"}`) + `}`
	}
	answer := `{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":1,"totalTokenCount":2}}`
	if strings.HasPrefix(path, "/v1internal") {
		return `{"response":` + answer + `}`
	}
	return answer
}
