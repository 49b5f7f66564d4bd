/** Reports an agent's tasks to an lg-learning server, and fetches what was learned from them. */

import { Connection, type Options } from "./connection.js";

export type { Options };
export type Id = string | number;

export interface TaskOptions {
  tenantId?: Id;
  userId?: Id;
  threadId?: Id;
  agent?: string;
  threadName?: string;
  /** The user's time zone, such as "Asia/Tokyo", in which the learner reads "tomorrow". */
  timezone?: string;
}

export interface Context {
  /** All that was recalled, to put in the prompt. */
  text: string;
  /** The part that does not depend on the input. */
  stable: string;
  /** The part that does. */
  relevant: string;
}

export interface Learning {
  learning_id: number;
  learning_key: string;
  learning: string;
  expected_outcome: string;
  basis: string;
  confidence: number | null;
  status: string;
  agent_id: string;
  created_at: string;
  updated_at: string;
}

export interface Learnings {
  /** Best first. */
  active: Learning[];
  updated_at: string | null;
}

interface ToolCall {
  name: string;
  input: unknown;
  output?: unknown;
  error?: unknown;
  cancelled?: boolean;
  started_at: Date;
  seconds?: number;
}

let connection: Connection | undefined;

/** Say where the server is. It sends nothing, and throws only if an option is missing. */
export function init(options: Options): void {
  if (!/^https?:\/\//.test(options.url) || !options.token) {
    throw new TypeError("lg-learning: init needs an http(s) url and a token.");
  }
  connection = new Connection(options);
}

/** Tell the judge how an agent is set up. A tool is a name, or a definition in OpenAI's or MCP's form. */
export function registerAgent(
  name: string,
  systemPrompt = "",
  tools: (string | object)[] = [],
  mcp?: unknown,
  model?: unknown,
): void {
  const body = { name, system_prompt: systemPrompt, tools: snapshot(tools) };
  connected().write("/v1/agents", { ...body, mcp: snapshot(mcp), model: snapshot(model) });
}

/** One run of an agent: `task({ userId: "ann" }).start()`. */
export function task(options: TaskOptions = {}): Task {
  return new Task(connected(), options);
}

/** Score a task that has ended, by its id, or a whole thread, from 0 to 1. */
export function reward(
  score: number,
  of: Pick<TaskOptions, "tenantId" | "userId" | "threadId"> & { traceId?: string; reason?: string },
): void {
  const server = connected();
  const body = { ...ownerIds(of), trace_id: of.traceId, score, reason: of.reason };
  server.write("/v1/rewards", body, ownerOf(of), server.writesOf(ownerOf(of)));
}

/** Wait for what is being sent, as before an exit. True if all since the last flush is stored. */
export function flush(timeoutMs = 10_000): Promise<boolean> {
  return connected().flush(timeoutMs);
}

class Task {
  /** The id of its trace. */
  readonly id = uuid();
  private startedAt = new Date();
  private readonly inputs: unknown[] = [];
  private answer: unknown;
  private readonly calls: ToolCall[] = [];
  private readonly receipts: string[] = [];
  private score: { reward?: number; reward_reason?: string } = {};
  private ended = false;
  private sent?: Promise<unknown>;

  constructor(
    private readonly server: Connection,
    private readonly options: TaskOptions,
  ) {
    this.options = { ...options };
  }

  start(): this {
    this.startedAt = new Date();
    return this;
  }

  /** What the user said: a text, or the conversation's messages. */
  input(value: unknown): void {
    if (this.isOpen()) this.inputs.push(snapshot(value));
  }

  /** The agent's answer. A second call replaces the first. */
  output(value: unknown): void {
    if (this.isOpen()) this.answer = snapshot(value);
  }

  /** Record a tool call. `error` is what went wrong, or `true` if the output says so. */
  tool(name: string, input?: unknown, output?: unknown, error?: unknown): void {
    this.beginCall(name, input)(output, error);
  }

  /** The same function, sync or async, with each call recorded. What it returns or throws is unchanged. */
  trackTool<Args extends unknown[], Result>(name: string, tool: (...args: Args) => Result) {
    const begin = (input: unknown) => this.beginCall(name, input);
    return function (this: unknown, ...args: Args): Result {
      // Frameworks pass their own options after a tool's object of arguments.
      const end = begin(args.length > 1 && typeof args[0] !== "object" ? args : args[0]);
      const fail = (error: unknown): never => {
        end(undefined, error || "Error");
        throw error;
      };
      try {
        const result = tool.apply(this, args);
        return (result instanceof Promise ? result.then((output) => end(output), fail) : end(result)) as Result;
      } catch (error) {
        return fail(error);
      }
    };
  }

  /** What is recalled for the input. `tools` names those on offer. Empty if the server does not answer. */
  async context(tools?: string[]): Promise<Context> {
    const empty = { text: "", stable: "", relevant: "" };
    return this.fetch("/v1/context", { input: this.said(), tools }, empty);
  }

  /** The lessons that serve this task. None if the server does not answer. */
  async getLearnings(minConfidence = 0): Promise<Learnings> {
    const empty: Learnings = { active: [], updated_at: null };
    return this.fetch("/v1/learnings", { min_confidence: minConfidence }, empty);
  }

  /** Score the task from 0 to 1, before or after its end. A second score replaces the first. */
  reward(score: number, reason?: string): void {
    if (!(typeof score === "number" && score >= 0 && score <= 1)) {
      this.server.report(`a reward is a number from 0 to 1, not ${String(score)}`);
    } else if (this.ended) {
      const body = { ...ownerIds(this.options), trace_id: this.id, score, reason };
      this.sent = this.server.write("/v1/rewards", body, ownerOf(this.options), this.sent);
    } else {
      this.score = { reward: score, reward_reason: reason };
    }
  }

  /** Send the task in the background. With `error`, it counts as failed. A second call does nothing. */
  end(error?: unknown): void {
    if (this.ended) return;
    this.ended = true;
    const failure = error ? snapshot(error) : undefined;
    const body = {
      ...this.ids(),
      ...this.score,
      thread_name: this.options.threadName,
      timezone: this.options.timezone,
      input: this.said(),
      output: this.answer,
      tool_calls: this.calls,
      error: typeof failure === "string" ? failure : JSON.stringify(failure),
      receipts: this.receipts,
      started_at: this.startedAt,
      ended_at: new Date(),
    };
    this.sent = this.server.write("/v1/tasks", body, ownerOf(this.options));
  }

  private beginCall(name: string, input: unknown): (output: unknown, error?: unknown) => unknown {
    const call: ToolCall = { name, input: snapshot(input), cancelled: true, started_at: new Date() };
    if (this.isOpen()) this.calls.push(call);
    return (output, error) => {
      const seconds = Math.max(0, Date.now() - call.started_at.getTime()) / 1000;
      Object.assign(call, { output: snapshot(output), error: snapshot(error), cancelled: false, seconds });
      return output;
    };
  }

  private async fetch<T extends object>(path: string, body: object, empty: T): Promise<T> {
    const asked = { ...this.ids(), ...body };
    const answer = await this.server.read<T & { receipt: string }>(path, asked, ownerOf(this.options));
    if (typeof answer?.receipt !== "string") return empty;
    const { receipt, ...told } = answer;
    this.receipts.push(receipt);
    return told as T;
  }

  /** Several texts are sent as the user's messages. Of several conversations, the last holds the others. */
  private said(): unknown {
    const areTexts = this.inputs.length > 1 && this.inputs.every((each) => typeof each === "string");
    return areTexts ? this.inputs.map((content) => ({ role: "user", content })) : this.inputs.at(-1);
  }

  private ids(): object {
    return { ...ownerIds(this.options), task_id: this.id, agent: this.options.agent };
  }

  private isOpen(): boolean {
    if (this.ended) this.server.report("the task has ended, and only a reward can be added");
    return !this.ended;
  }
}

export type { Task };

function connected(): Connection {
  if (!connection) throw new Error("lg-learning: call init first.");
  return connection;
}

function ownerIds({ tenantId, userId, threadId }: TaskOptions): object {
  return { tenant_id: tenantId, user_id: userId, thread_id: threadId };
}

function ownerOf({ tenantId, userId, threadId }: TaskOptions): string {
  return `${tenantId}/${userId ?? threadId}`;
}

/** A copy as plain JSON, since the agent may change the value later. */
function snapshot(value: unknown): unknown {
  const path: unknown[] = [];
  function plain(this: unknown, _: string, item: unknown): unknown {
    if (typeof item === "bigint") return String(item);
    if (typeof item !== "object" || item === null) return item;
    if (item instanceof Error) return item.name === "Error" ? item.message || "Error" : String(item);
    path.length = path.lastIndexOf(this) + 1;
    if (path.includes(item)) return "[cut: refers to itself]";
    const copy = item instanceof Map ? Object.fromEntries(item) : item instanceof Set ? [...item] : item;
    path.push(item, copy);
    return copy;
  }
  try {
    return JSON.parse(JSON.stringify(value, plain) ?? "null");
  } catch {
    return "<unreadable>"; // The app's own getter or `toJSON` threw.
  }
}

/** Node 18 has no global `crypto`. The id only has to be unique, not secret. */
function uuid(): string {
  const digit = () => Math.floor(Math.random() * 16).toString(16);
  return globalThis.crypto?.randomUUID?.() ?? "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, digit);
}
