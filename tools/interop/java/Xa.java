import javax.jms.JMSException;
import javax.jms.MessageConsumer;
import javax.jms.XAConnection;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQXAConnectionFactory;

/** What a transaction manager asks of a resource. */
final class Xa extends Cases {
  static XASession open(Cases owner, String url) throws JMSException {
    XAConnection connection = new ActiveMQXAConnectionFactory(url).createXAConnection();
    owner.closeLater(connection::close);
    connection.start();
    return connection.createXASession();
  }

  private XASession open() throws JMSException {
    return open(this, url(AT_ONCE));
  }

  public void suspendResumeAndJoin() throws Exception {
    XASession session = open();
    XASession joiner = open();
    XAResource resource = session.getXAResource();
    Branch outer = new Branch(name);
    Branch inner = new Branch(name + ".inner");
    outer.run(resource, XAResource.TMNOFLAGS, XAResource.TMSUSPEND, () -> send(session, queue(), "before"));
    inner.run(resource, () -> send(session, queue(), "inner"));
    resource.commit(inner, true);
    outer.run(resource, XAResource.TMRESUME, XAResource.TMSUCCESS, () -> send(session, queue(), "after"));
    equal(true, resource.isSameRM(joiner.getXAResource()));
    outer.run(joiner.getXAResource(), XAResource.TMJOIN, XAResource.TMSUCCESS, () -> send(joiner, queue(), "joined"));
    drain(queue(), "inner");
    equal(XAResource.XA_OK, resource.prepare(outer));
    resource.commit(outer, false);
    drain(queue(), "before", "after", "joined");
  }

  public void branchWithoutWorkVotesReadOnly() throws Exception {
    XAResource resource = open().getXAResource();
    Branch branch = new Branch(name);
    branch.run(resource, () -> { });
    equal(XAResource.XA_RDONLY, resource.prepare(branch));
    equal(false, branch.isInDoubt(resource));
    equal(XAException.XAER_NOTA, refused(XAException.class, () -> resource.commit(branch, false)).errorCode);
  }

  public void errorsHaveTheirCodes() throws Exception {
    XASession session = open();
    XAResource resource = session.getXAResource();
    Branch branch = new Branch(name);
    equal(XAException.XAER_NOTA, refused(XAException.class, () -> resource.commit(branch, true)).errorCode);
    equal(XAException.XAER_NOTA, refused(XAException.class, () -> resource.rollback(branch)).errorCode);
    branch.run(resource, () -> send(session, queue(), "never prepared"));
    equal(XAException.XAER_PROTO, refused(XAException.class, () -> resource.commit(branch, false)).errorCode);
  }

  public void secondPrepareAndForget() throws Exception {
    XASession session = open();
    XAResource resource = session.getXAResource();
    Branch branch = new Branch(name);
    branch.run(resource, () -> send(session, queue(), "forgotten"));
    equal(XAResource.XA_OK, resource.prepare(branch));
    equal(XAResource.XA_OK, resource.prepare(branch));
    equal(true, branch.isInDoubt(resource));
    resource.forget(branch);
    equal(false, branch.isInDoubt(resource));
    drain(queue());
  }

  public void rolledBackReceiveComesAgainOnce() throws Exception {
    fill(queue(), "order");
    XASession session = open();
    XAResource resource = session.getXAResource();
    MessageConsumer consumer = session.createConsumer(queue());
    Branch open = new Branch(name + ".open");
    open.run(resource, () -> receive(consumer, "order"));
    resource.rollback(open);
    Branch prepared = new Branch(name + ".prepared");
    prepared.run(resource, () -> equal(true, receive(consumer, "order").getJMSRedelivered()));
    resource.prepare(prepared);
    resource.rollback(prepared);
    Branch last = new Branch(name + ".last");
    last.run(resource, () -> receive(consumer, "order"));
    resource.commit(last, true);
    session.close();
    drain(queue());
  }

  public void preparedReceiveOutlivesItsConnection() throws Exception {
    fill(queue(), "locked");
    XAConnection connection = new ActiveMQXAConnectionFactory(url("")).createXAConnection();
    closeLater(connection::close);
    connection.start();
    XASession session = connection.createXASession();
    Branch branch = new Branch(name);
    MessageConsumer consumer = session.createConsumer(queue());
    branch.run(session.getXAResource(), () -> receive(consumer, "locked"));
    session.getXAResource().prepare(branch);
    connection.close();
    drain(queue());
    open().getXAResource().rollback(branch);
    drain(queue(), "locked");
  }
}
