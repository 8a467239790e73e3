# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The prdma authors

# Bash completion for prdma's programs. The words come from their help, so it has no list to keep.

# shellcheck shell=bash disable=SC2034,SC2154 # _init_completion shares its caller's variables

_prdma_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# _prdma_options HELP
_prdma_options() {
	sed -nE 's/^ {2,6}(-[[:alpha:]], )?(--[a-z-]+).*/\2/p' <<<"$1"
	echo --help
}

# _prdma_terms HELP: the commands, keywords or types that it lists.
_prdma_terms() {
	sed -nE '/^  prdma/d; s/^  ([a-z_]+) .*/\1/p' <<<"$1"
}

# _prdma_keywords HELP: the words of its synopsis that are typed as they stand.
_prdma_keywords() {
	sed -E '/^$/q; s/^(Usage:)? +prdma [a-z]+//' <<<"$1" | tr -cs 'A-Za-z-' '\n' | grep -x '[a-z][a-z-]*'
}

# _prdma_placeholder HELP WORD: what stands for the value that follows the word, if one does.
_prdma_placeholder() {
	[[ $2 =~ ^(--)?[a-z][a-z-]*$ && $2 != prdma* && $1 =~ [\ \[]$2\ ([A-Z][A-Z/=]*) ]] &&
		echo "${BASH_REMATCH[1]}"
}

# _prdma_value PROGRAM HELP: fails unless the previous word wants a value.
_prdma_value() {
	local placeholder
	placeholder=$(_prdma_placeholder "$2" "$prev") || return
	case $prev:$placeholder in
	*:FILE) _filedir ;;
	*:DIRECTORY) _filedir -d ;;
	--iface:*) _available_interfaces ;;
	--pid:*) _pids ;;
	dev:DEV* | link:DEV*)
		_prdma_offer "$("$1" --timeout 0.3 -j dev 2>/dev/null |
			grep -oE '"ifname": ?"[[:alnum:]_.-]+"' | cut -d'"' -f4)"
		;;
	esac
	return 0
}

# _prdma_first_operand HELP FROM: the index of the first word that is no option or option's value.
_prdma_first_operand() {
	local at=$2
	while ((at < cword)) && [[ ${words[at]} == -* ]]; do
		[[ ${words[at]} != -- ]] || { ((at++)) && break; }
		! _prdma_placeholder "$1" "${words[at]}" >/dev/null || ((at++))
		((at++))
	done
	echo "$at"
}

# _prdma_launched INDEX: completes the command that starts at that word.
_prdma_launched() {
	# Readline splits words at "=" and ":" too, so its count may be higher.
	local offset=0 typed='' wanted
	printf -v wanted %s "${words[@]:0:$1}"
	while ((${#typed} < ${#wanted})); do
		typed+=${COMP_WORDS[offset++]}
	done
	_command_offset "$offset"
}

_prdma() {
	local cur prev words cword program=${1/#\~\//$HOME/} overview help at
	_init_completion -n =: || return
	overview=$("$program" --help 2>/dev/null) || return
	at=$(_prdma_first_operand "$overview" 1)
	[[ ${words[at]-} != help ]] || ((at == cword || at++))

	if ((at >= cword)); then
		_prdma_value "$program" "${overview#*Options:}" && return
		[[ $cur == -* ]] && _prdma_offer "$(_prdma_options "$overview")"
		_prdma_offer "$(_prdma_terms "$overview") help"
		return
	fi

	help=$("$program" help "${words[at]}" 2>/dev/null) || return
	if [[ $help == *"see prdma "*" ${words[at + 1]} help"* ]] && ((at + 1 < cword)); then
		help=$("$program" help "${words[@]:at:2}" 2>/dev/null)
	fi
	if [[ $cur == --udp=* && $help == *--udp* ]] &&
		((cword == $(_prdma_first_operand "$help" $((at + 1))))) && [[ $prev != -- ]]; then
		cur=${cur#*=}
		_available_interfaces
		return
	fi
	if [[ $help == *' PROGRAM '* ]]; then
		at=$(_prdma_first_operand "$help" $((at + 1)))
		if ((at < cword)) || [[ $at == "$cword" && $cur != -* ]]; then
			_prdma_launched "$at"
			return
		fi
	fi

	if [[ $help == *Options:* ]]; then
		_prdma_value "$program" "${help#*Options:}" || _prdma_offer "$(_prdma_options "$help")"
	elif [[ $cur == -* ]]; then
		_prdma_offer "$(_prdma_options "$overview")"
	else
		_prdma_value "$program" "$help" && return
		_prdma_value "$program" "${overview#*Options:}" && return
		_prdma_offer "$(_prdma_keywords "$help") $(_prdma_terms "$help") help"
	fi
}

_prdma_other() {
	local cur prev words cword program=${1/#\~\//$HOME/} help
	_init_completion -n =: || return
	help=$("$program" --help 2>/dev/null) || return
	_prdma_value "$program" "$help" && return
	if [[ $cur == -* ]]; then
		_prdma_offer "$(_prdma_options "$help")"
	else
		_filedir
	fi
}

complete -F _prdma prdma
complete -F _prdma_other prdma-testrdma prdma-pipeline prdma-collector
