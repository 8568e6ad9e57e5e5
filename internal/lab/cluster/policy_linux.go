package main

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
)

type selector struct{ MatchLabels map[string]string }

type object struct {
	Metadata struct{ Labels map[string]string }
	Status   struct{ PodIP string }
	Spec     struct {
		PodSelector selector
		PolicyTypes []string
		Egress      []struct {
			To []struct{ PodSelector selector }
		}
	}
}

var client = http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func get(path string) *http.Response {
	request, err := http.NewRequest(http.MethodGet, "https://"+api+path, nil)
	fail(err)
	request.Header.Set("Authorization", "Bearer admin")
	response, err := client.Do(request)
	fail(err)
	return response
}

func list(path string) []object {
	var all struct{ Items []object }
	response := get(path)
	defer response.Body.Close()
	fail(json.NewDecoder(response.Body).Decode(&all))
	return all.Items
}

func (s selector) addresses(pods []object) (found []string) {
	for _, pod := range pods {
		matches := pod.Status.PodIP != ""
		for key, value := range s.MatchLabels {
			matches = matches && pod.Metadata.Labels[key] == value
		}
		if matches {
			found = append(found, pod.Status.PodIP)
		}
	}
	return found
}

// enforce stands in for a network plug-in in one namespace. It turns the egress half of each NetworkPolicy into routing rules.
func enforce(namespace string) {
	pods, policies := "/api/v1/namespaces/"+namespace+"/pods", "/apis/networking.k8s.io/v1/namespaces/"+namespace+"/networkpolicies"
	changed := make(chan struct{})
	for _, path := range []string{pods, policies} {
		go func() {
			for {
				response := get(path + "?watch=1")
				for events := bufio.NewScanner(response.Body); events.Scan(); {
					changed <- struct{}{}
				}
				response.Body.Close()
			}
		}()
	}
	var before []string
	for range changed {
		now := rules(list(pods), list(policies))
		change("add", now, before)
		change("del", before, now)
		before = now
	}
}

func rules(pods, policies []object) (all []string) {
	for _, policy := range policies {
		for _, from := range policy.Spec.PodSelector.addresses(pods) {
			if slices.Contains(policy.Spec.PolicyTypes, "Egress") {
				all = append(all, fmt.Sprintf("priority 2 from %s blackhole", from))
			}
			for _, rule := range policy.Spec.Egress {
				for _, peer := range rule.To {
					for _, to := range peer.PodSelector.addresses(pods) {
						all = append(all, fmt.Sprintf("priority 1 from %s to %s table main", from, to))
					}
				}
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func change(verb string, rules, except []string) {
	for _, rule := range rules {
		if !slices.Contains(except, rule) {
			fail(exec.Command("ip", strings.Fields("rule "+verb+" "+rule)...).Run())
		}
	}
}
